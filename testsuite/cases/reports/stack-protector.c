/* Ubuntu's default stack protector reaches the PTX, where nothing defines its guard. */
#pragma acc routine seq
void __stack_chk_fail(void) { __builtin_trap(); }

int main(int argc, char **argv) {
  int result = 0;
#pragma acc parallel copyout(result)
  {
    volatile char buffer[64];
    buffer[argc] = 1;
    result = buffer[1];
  }
  return result != 1;
}
