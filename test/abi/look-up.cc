// Looks up each driver function that its input names, with a version and flags. It prints the name
// and the file of what cuGetProcAddress gives, and the file of what dlsym gives for that name.

#include <dlfcn.h>

#include <iostream>
#include <string>

int main() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  using Find = int (*)(const char*, void**, int, unsigned long, int*);
  const auto find = reinterpret_cast<Find>(dlsym(driver, "cuGetProcAddress_v2"));
  std::string name;
  int version = 0;
  unsigned long flags = 0;
  while (std::cin >> name >> version >> flags) {
    void* function = nullptr;
    Dl_info found{}, exported{};
    if (find(name.c_str(), &function, version, flags, nullptr) != 0) return 1;
    if (dladdr(function, &found) == 0 || found.dli_saddr != function) return 2;
    dladdr(dlsym(driver, found.dli_sname), &exported);
    std::cout << found.dli_sname << ' ' << found.dli_fname << ' ' << exported.dli_fname << '\n';
  }
}
