/* Start a Cortex-M4F, then hand over to newlib's semihosting run time. */
#include <stdint.h>
#include <stdlib.h>

void _start(void);

static void reset(void)
{
    *(volatile uint32_t *)0xe000ed88 |= 0xfu << 20; /* CPACR: FPU on */
    __asm__ volatile("dsb; isb");
    _start();
}

static void fault(void) { _Exit(70); }

/* The first stack pointer, then reset, NMI and hard fault. */
__attribute__((section(".vectors"), used))
static void (*const vectors[])(void) = {
    (void (*)(void))0x20400000, reset, fault, fault,
};
