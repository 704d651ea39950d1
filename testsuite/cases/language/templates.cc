// C++ as people write it: a class that owns its mapping, templates, function objects, references and std::complex.
#include <cassert>
#include <cmath>
#include <complex>
#include <cstdio>
#include <openacc.h>
#include <vector>

template <class T> class DeviceArray {
public:
  explicit DeviceArray(int size) : host_(size), data_(host_.data()), size_(size) {
    acc_copyin(data_, size_ * sizeof(T));
  }
  ~DeviceArray() { acc_delete(data_, size_ * sizeof(T)); }

  template <class Function> void generate(Function function) {
    T *data = data_;
    int size = size_;
#pragma acc parallel loop present(data[:size]) firstprivate(function)
    for (int i = 0; i < size; i++) data[i] = function(i);
  }

  template <class Function> void add_up(double &total, Function function) const {
    const T *data = data_;
    int size = size_;
#pragma acc parallel loop present(data[:size]) firstprivate(function) reduction(+ : total)
    for (int i = 0; i < size; i++) total += function(data[i]);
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

struct RootOfUnity {
  int order;
  std::complex<double> operator()(int i) const {
    double angle = 2 * M_PI * i / order;
    return {std::cos(angle), std::sin(angle)};
  }
};

struct Norm {
  double operator()(const std::complex<double> &z) const { return z.real() * z.real() + z.imag() * z.imag(); }
};

int main() {
  const int n = 1001;
  DeviceArray<std::complex<double>> roots(n);
  roots.generate(RootOfUnity{n});
  assert(roots.stale(0) == 0.0);
  double total = 0;
  roots.add_up(total, Norm{});
  assert(std::abs(total - n) < 1e-9);
  assert(std::abs(roots.download()[250] - RootOfUnity{n}(250)) < 1e-14);
  std::printf("%.0f roots\n", total);
}
