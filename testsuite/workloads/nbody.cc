// All-pairs gravity in single precision, over an array of structs with overloaded operators.
#include <cmath>
#include <vector>
#include "workload.h"

struct Vec {
  float x, y, z;
};
#pragma acc routine seq
static inline Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
#pragma acc routine seq
static inline Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
#pragma acc routine seq
static inline Vec operator*(Vec a, float s) { return {a.x * s, a.y * s, a.z * s}; }
#pragma acc routine seq
static inline float dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

struct Body {
  Vec position;
  float mass;
  Vec velocity;
};

#pragma acc routine seq
static inline Vec pull(Vec at, const Body &other) {
  Vec d = other.position - at;
  float squared = dot(d, d) + 0.01f;
  return d * (other.mass / (squared * __builtin_sqrtf(squared)));
}

static void step(const Body *__restrict now, Body *__restrict next, int n, float dt) {
#pragma acc parallel loop present(now[:n], next[:n])
#pragma omp parallel for
  for (int i = 0; i < n; i++) {
    float x = 0, y = 0, z = 0;
#pragma acc loop seq
#pragma omp simd reduction(+ : x, y, z)
    for (int j = 0; j < n; j++) {
      Vec a = pull(now[i].position, now[j]);
      x += a.x, y += a.y, z += a.z;
    }
    next[i].velocity = now[i].velocity + Vec{x, y, z} * dt;
    next[i].position = now[i].position + next[i].velocity * dt;
    next[i].mass = now[i].mass;
  }
}

int main(int argc, char **argv) {
  int n = size_arg(argc, argv, 1 << 15);
  const float dt = 0.5f;
  std::vector<Body> before(n), after(n);
  auto random = [](int i) { return Vec{float(noise(3 * i)), float(noise(3 * i + 1)), float(noise(3 * i + 2))}; };
  for (int i = 0; i < n; i++) before[i] = {random(i), float(1 + noise(9 * n + i)) / n, random(n + i)};
  Body *now = before.data(), *next = after.data();
#pragma acc data copyin(now[:n]) copyout(next[:n])
  MEASURE("nbody", 1, step(now, next, n, dt));
  for (int i = 0; i < n; i += 37) {
    Vec acceleration{};
    for (const Body &other : before) acceleration = acceleration + pull(now[i].position, other);
    Vec error = next[i].position - (now[i].position + (now[i].velocity + acceleration * dt) * dt);
    CHECK(dot(error, error) < 1e-8f && next[i].mass == now[i].mass);
  }
}
