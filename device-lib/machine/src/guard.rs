//! Containing a kernel's memory faults, so that they fail the launch instead of killing the program.
//!
//! The first [`guarded`] call installs a handler for `SIGSEGV` and `SIGBUS`. A fault inside such a call abandons it;
//! any other goes to the handler that the program had before. A thread's first call also gives it an alternate signal
//! stack, so the faulting code may be on any stack, even an exhausted one. Later calls only save six registers.

use std::arch::naked_asm;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::{Once, OnceLock};

use crate::{DeviceAddress, FaultKind, Pages};

const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
/// The program's own handlers also run on it, and may print backtraces.
const SIGNAL_STACK_BYTES: usize = 1 << 20;

/// Why a guarded call was abandoned.
#[derive(Clone, Debug)]
pub struct Interruption {
    /// For a memory fault, [`FaultKind::IllegalAddress`] with the real address made a device address again, or
    /// [`FaultKind::WildAddress`] if it was not canonical. Otherwise what was passed to [`abandon`].
    pub kind: FaultKind,
    /// The general registers at a memory fault, indexed by the `REG_` constants of `libc`.
    pub registers: Option<[libc::greg_t; 23]>,
}

impl Interruption {
    /// The instruction that faulted.
    pub fn program_counter(&self) -> Option<usize> {
        self.registers.map(|registers| registers[libc::REG_RIP as usize] as usize)
    }
}

/// A guarded call in progress.
#[repr(C)]
struct Frame {
    /// Where [`enter`] saved the registers. It comes first, for the assembly's sake.
    stack_pointer: usize,
    interruption: MaybeUninit<Interruption>,
}

struct Thread {
    innermost: Cell<*mut Frame>,
    signal_stack: Option<Pages>,
}

struct Process {
    /// Leads to the [`Thread`]. The handler uses this because a library's `thread_local` may allocate when first read.
    key: libc::pthread_key_t,
    previous: [libc::sigaction; 2],
}

static PROCESS: OnceLock<Process> = OnceLock::new();

thread_local! {
    // Without a destructor, so that kernels can still run in the program's exit handlers.
    static THREAD: Cell<*const Thread> = const { Cell::new(ptr::null()) };
}

/// Calls `work`, and abandons it if it faults on memory or calls [`abandon`].
///
/// # Safety
///
/// Abandoned frames are not unwound. So wherever `work` can fault it must hold no lock, and nothing else whose
/// destructor soundness relies on.
#[inline]
pub unsafe fn guarded<R, F: FnOnce() -> R>(work: F) -> Result<R, Box<Interruption>> {
    struct Call<F, R> {
        work: Option<F>,
        outcome: Option<std::thread::Result<R>>,
    }

    extern "sysv64" fn run<R, F: FnOnce() -> R>(call: *mut c_void) {
        // SAFETY: `guarded` passes its `Call`, and does not touch it meanwhile.
        let call = unsafe { &mut *call.cast::<Call<F, R>>() };
        call.outcome = call.work.take().map(|work| panic::catch_unwind(AssertUnwindSafe(work)));
    }

    let mut call = Call { work: Some(work), outcome: None };
    let mut frame = Frame { stack_pointer: 0, interruption: MaybeUninit::uninit() };
    let frame = &raw mut frame;
    let innermost = &this_thread().innermost;
    let outer = innermost.replace(frame);
    // SAFETY: `run` is instantiated for this `Call`, and the frame outlives the call.
    unsafe { enter((&raw mut call).cast(), run::<R, F>, frame) };
    innermost.set(outer);
    match call.outcome {
        Some(outcome) => Ok(outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))),
        // SAFETY: whoever abandons a call first says why.
        None => Err(Box::new(unsafe { (*frame).interruption.assume_init_read() })),
    }
}

/// Ends the innermost guarded call of this thread, from any stack.
///
/// # Safety
///
/// The thread must be inside [`guarded`], and meet its conditions here.
pub unsafe fn abandon(kind: FaultKind) -> ! {
    let frame = this_thread().innermost.get();
    // SAFETY: the caller vouches that the frame is live and that those within it may be skipped.
    unsafe {
        (*frame).interruption.write(Interruption { kind, registers: None });
        leave(frame)
    }
}

/// Calls `function(data)`, having saved what [`leave`] needs in order to return from here.
#[unsafe(naked)]
unsafe extern "sysv64" fn enter(data: *mut c_void, function: extern "sysv64" fn(*mut c_void), frame: *mut Frame) {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rbp, rbx, r12, r13, r14, r15, rax",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov [rdx], rsp",
        "call rsi",
        "add rsp, 56",
        ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
    )
}

/// Returns from the [`enter`] that was given this frame.
#[unsafe(naked)]
unsafe extern "sysv64" fn leave(frame: *mut Frame) -> ! {
    naked_asm!("mov rsp, [rdi]", ".irp register, rax, r15, r14, r13, r12, rbx, rbp", "pop \\register", ".endr", "ret")
}

#[inline]
fn this_thread<'a>() -> &'a Thread {
    let known = THREAD.get();
    // SAFETY: it lives until the thread ends, and `forget_thread` then clears the pointer.
    unsafe { &*if known.is_null() { adopt_thread() } else { known } }
}

#[cold]
fn adopt_thread() -> *const Thread {
    let process = install();
    // SAFETY: these calls get valid structures, for which zeros are a valid start. The stack stays mapped until
    // `forget_thread` has withdrawn it.
    unsafe {
        let mut present: libc::stack_t = mem::zeroed();
        libc::sigaltstack(ptr::null(), &mut present);
        let signal_stack = (present.ss_flags & libc::SS_DISABLE != 0).then(|| Pages::new(SIGNAL_STACK_BYTES).ok());
        let thread = Box::new(Thread { innermost: Cell::default(), signal_stack: signal_stack.flatten() });
        if let Some(pages) = &thread.signal_stack {
            let stack = libc::stack_t { ss_sp: pages.start().cast(), ss_flags: 0, ss_size: pages.size() };
            libc::sigaltstack(&stack, ptr::null_mut());
        }
        // A fault whose signal is blocked kills the process.
        let mut signals = mem::zeroed();
        SIGNALS.into_iter().for_each(|signal| _ = libc::sigaddset(&mut signals, signal));
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, ptr::null_mut());

        let thread = Box::into_raw(thread);
        libc::pthread_setspecific(process.key, thread.cast());
        THREAD.set(thread);
        thread
    }
}

unsafe extern "C" fn forget_thread(thread: *mut c_void) {
    THREAD.set(ptr::null());
    // SAFETY: the key holds what `adopt_thread` boxed, and the thread is ending outside any guarded call.
    unsafe {
        let thread = Box::from_raw(thread.cast::<Thread>());
        if thread.signal_stack.is_some() {
            let none = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
            libc::sigaltstack(&none, ptr::null_mut());
        }
    }
}

fn install() -> &'static Process {
    static INSTALLED: Once = Once::new();
    // SAFETY: the calls get valid structures, for which zeros are a valid start.
    let process = PROCESS.get_or_init(|| unsafe {
        let mut process = Process { key: 0, previous: mem::zeroed() };
        assert_eq!(
            libc::pthread_key_create(&mut process.key, Some(forget_thread)),
            0,
            "no thread-specific key is left"
        );
        for (signal, previous) in SIGNALS.into_iter().zip(&mut process.previous) {
            libc::sigaction(signal, ptr::null(), previous);
        }
        process
    });
    INSTALLED.call_once(|| {
        for (signal, previous) in SIGNALS.into_iter().zip(process.previous) {
            // The old mask and flags stay, so that the old handler runs as it expects to.
            let sa_flags = previous.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO | libc::SA_ONSTACK;
            let action = libc::sigaction { sa_sigaction: handle as Handler as usize, sa_flags, ..previous };
            // SAFETY: the handler has the signature that `SA_SIGINFO` asks for.
            unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
        }
    });
    process
}

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(process) = PROCESS.get() else { return };
    // SAFETY: the system passes a valid `siginfo_t` and `ucontext_t`. A thread's innermost frame is live, and the
    // caller of `guarded` has agreed to its being left.
    unsafe {
        let thread = libc::pthread_getspecific(process.key).cast::<Thread>().as_ref();
        let frame = thread.map_or(ptr::null_mut(), |thread| thread.innermost.get());
        if frame.is_null() || was_sent(&*info) {
            return pass_on(&process.previous[usize::from(signal != SIGNALS[0])], signal, info, context);
        }
        let kind = match (*info).si_code {
            libc::SI_KERNEL => FaultKind::WildAddress,
            _ => FaultKind::IllegalAddress(DeviceAddress::from_real((*info).si_addr())),
        };
        let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
        (*frame).interruption.write(Interruption { kind, registers: Some(*registers) });
        registers[libc::REG_RIP as usize] = leave as *const () as libc::greg_t;
        registers[libc::REG_RDI as usize] = frame as libc::greg_t;
        registers[libc::REG_RSP as usize] = (*frame).stack_pointer as libc::greg_t;
    }
}

/// Whether the signal came from `kill` or the like, and not from a fault.
fn was_sent(info: &libc::siginfo_t) -> bool {
    info.si_code <= 0
}

/// Does what would have happened without our handler.
unsafe fn pass_on(previous: &libc::sigaction, signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: a handler has the signature that its flags say, and gets what the system gave us.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_IGN if was_sent(&*info) => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                // A fault happens again on return, and so dumps core at the right place.
                libc::signal(signal, libc::SIG_DFL);
                if was_sent(&*info) {
                    libc::raise(signal);
                }
            }
            handler => {
                if previous.sa_flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                // A handler without `SA_SIGINFO` ignores the further arguments.
                mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
        }
    }
}
