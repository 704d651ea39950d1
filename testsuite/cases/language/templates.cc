// C++ as people write it: a class that owns its mapping, templates, references and small structs.
#include <cassert>
#include <cmath>
#include <cstdio>
#include <openacc.h>
#include <vector>

template <class T> class DeviceArray {
public:
  explicit DeviceArray(int size) : host_(size), data_(host_.data()), size_(size) {
    acc_copyin(data_, size_ * sizeof(T));
  }
  ~DeviceArray() { acc_delete(data_, size_ * sizeof(T)); }

  template <void function(T &, int, int)> void generate() {
    T *data = data_;
    int size = size_;
#pragma acc parallel loop present(data[:size])
    for (int i = 0; i < size; i++) function(data[i], i, size);
  }

  template <double function(const T &)> double add_up() const {
    double total = 0;
    const T *data = data_;
    int size = size_;
#pragma acc parallel loop present(data[:size]) reduction(+ : total)
    for (int i = 0; i < size; i++) total += function(data[i]);
    return total;
  }

  const std::vector<T> &download() {
    acc_update_self(data_, size_ * sizeof(T));
    return host_;
  }

  const T &stale(int i) const { return host_[i]; }

private:
  std::vector<T> host_;
  T *data_;
  int size_;
};

struct Complex {
  double re, im;
};

#pragma acc routine seq
static void root_of_unity(Complex &root, int i, int order) {
  double angle = 2 * M_PI * i / order;
  root.re = std::cos(angle);
  root.im = std::sin(angle);
}

#pragma acc routine seq
static double norm(const Complex &z) { return z.re * z.re + z.im * z.im; }

int main() {
  const int n = 1001;
  DeviceArray<Complex> roots(n);
  roots.generate<root_of_unity>();
  assert(roots.stale(0).re == 0);
  double total = roots.add_up<norm>();
  assert(std::abs(total - n) < 1e-9);
  assert(std::abs(roots.download()[250].im - std::sin(2 * M_PI * 250 / n)) < 1e-14);
  std::printf("%.0f roots\n", total);
}
