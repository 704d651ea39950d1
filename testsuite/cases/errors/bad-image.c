/* An offload image that cannot be loaded is refused with its cause. The argument picks the flaw. */
#include <openacc.h>
#include <string.h>

#define PREAMBLE ".version 6.0\n.target sm_50\n.address_size 64\n"
#define KERNEL(body) ".visible .entry kernel(.param .u64 p) {\n.reg .u32 %r;\n" body "\nret;\n}\n"

static const struct {
  const char *flaw, *ptx;
} images[] = {
    {"malformed", PREAMBLE KERNEL("add.u32 %r, , 1;")},
    {"unsupported", PREAMBLE KERNEL("tex.1d.v4.u32.s32 {%r, %r, %r, %r}, [%r, {%r}];")},
    {"undefined", PREAMBLE ".extern .func missing_function;\n" KERNEL("call missing_function;")},
    {"no-kernel", PREAMBLE},
    {"too-new", PREAMBLE KERNEL("")},
};

void GOMP_offload_register_ver(unsigned version, const void *host_table, int type, const void *image);

int main(int argc, char **argv) {
  static struct {
    const char *code;
    size_t size;
  } object;
  static const struct {
    const char *name;
    unsigned short dims[3];
  } kernel = {"kernel", {1, 1, 32}};
  static const struct {
    const void *items;
    unsigned count;
  } image[] = {{&object, 1}, {NULL, 0}, {&kernel, 1}};
  static const void *functions[] = {main}, *host_table[] = {functions, functions + 1, NULL, NULL};

  for (int i = 0; !object.code; i++)
    if (strcmp(images[i].flaw, argv[1]) == 0) object.code = images[i].ptx;
  object.size = strlen(object.code) + 1;
  GOMP_offload_register_ver(strcmp(argv[1], "too-new") ? 0x10001 : 0x10002, host_table, 5, image);
  acc_init(acc_device_nvidia);
}
