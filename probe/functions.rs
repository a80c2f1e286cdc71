//! The HIP functions that the probe stands in for, and what each one does.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::allocations::Extent;
use crate::calls::Transfer;
use crate::intercept::stand_in;
use crate::launches::Form;
use crate::layout::{kind, memory};
use crate::symbols;

#[derive(Clone, Copy)]
pub enum Action {
    /// The first half of `<<<>>>`, which the user's own line calls.
    Configure,
    /// The compiler's stub takes that configuration back, just before it launches.
    TakeConfiguration,
    Launch(Form),
    RegisterKernel,
    GetKernel,
    BeginCapture,
    EndCapture,
    ExportMemory,
    GetRange,
    Allocate(u16, Extent),
    /// Makes or frees a texture's array, which has no address that a program can use.
    Array(u8),
    Free,
    Unmap,
    ResetDevice,
    Transfer(u8, Transfer),
    Wait(u8),
    ReadError,
    SetDevice,
    GetFunction,
    Other,
}

/// An index into the list below.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Function(pub u16);

static REAL: [AtomicUsize; ACTIONS.len()] = [const { AtomicUsize::new(0) }; ACTIONS.len()];

impl Function {
    /// # Safety
    ///
    /// `name` is null or a C string.
    pub unsafe fn named(name: *const u8) -> Option<Self> {
        // SAFETY: the caller's promise.
        let first = unsafe { name.as_ref()? };
        let mut candidates = (0..ACTIONS.len() as u16).map(Self).take_while(|_| matches!(first, b'h' | b'_'));
        // SAFETY: the caller's promise.
        candidates.find(|function| unsafe { symbols::is_named(name, function.name()) })
    }

    pub fn name(self) -> &'static [u8] {
        let index = usize::from(self.0);
        &NAMES.as_bytes()[NAME_STARTS[index].into()..usize::from(NAME_STARTS[index + 1]) - 1]
    }

    pub fn action(self) -> Action {
        ACTIONS[usize::from(self.0)]
    }

    /// The runtime's own function, if a runtime that has it is loaded.
    pub fn real(self) -> Option<usize> {
        let cache = &REAL[usize::from(self.0)];
        if cache.load(Relaxed) == 0 {
            cache.store(symbols::in_any_library(self.name())?, Relaxed);
        }
        Some(cache.load(Relaxed))
    }

    /// Our function in place of the runtime's. Any other address, such as that in a second runtime, stays.
    pub fn in_place_of(self, address: usize) -> usize {
        symbols::ours(self.name()).filter(|_| self.real() == Some(address)).unwrap_or(address)
    }

    /// Like [`Self::in_place_of`], for whichever function has that address.
    pub fn in_place_of_any(address: usize) -> usize {
        (0..ACTIONS.len() as u16).fold(address, |address, index| Self(index).in_place_of(address))
    }

    pub fn forget_addresses() {
        REAL.iter().for_each(|cache| cache.store(0, Relaxed));
    }
}

/// Offsets and not slices, so that the loader has nothing to relocate.
static NAME_STARTS: [u16; ACTIONS.len() + 1] = {
    let mut starts = [0; ACTIONS.len() + 1];
    let (mut offset, mut count) = (0, 0);
    while offset < NAMES.len() {
        offset += 1;
        if NAMES.as_bytes()[offset - 1] == b' ' {
            count += 1;
            starts[count] = offset as u16;
        }
    }
    starts
};

macro_rules! functions {
    ($($name:ident => $action:expr,)*) => {
        pub static NAMES: &str = concat!($(stringify!($name), " ",)*);

        const ACTIONS: &[Action] = {
            use Action::{
                Allocate, Array, BeginCapture, Configure, EndCapture, ExportMemory, Free, GetFunction, GetKernel,
                GetRange, Launch, Other, ReadError, RegisterKernel, ResetDevice, SetDevice, TakeConfiguration, Unmap, Wait,
            };
            &[$($action,)*]
        };

        #[expect(non_camel_case_types)]
        enum Index {
            $($name,)*
        }

        $(stand_in!($name, Index::$name as u16);)*
    };
}

const NONE: u8 = Transfer::NONE;
const LINEAR: Transfer = Transfer::of(0, 1, 2);
const FILL: Transfer = Transfer::of(0, NONE, 2);
/// A copy that is described by a structure.
const OPAQUE: Transfer = Transfer::of(NONE, NONE, NONE);

// Values of `hipMemcpyKind`.
const TO_DEVICE: u8 = 1;
const TO_HOST: u8 = 2;
const ON_DEVICE: u8 = 3;

// The signatures are those of `hip_table_interface.cpp` in ROCm's clr.
functions! {
    // Launches.
    __hipPushCallConfiguration => Configure,
    hipConfigureCall => Configure,
    __hipPopCallConfiguration => TakeConfiguration,
    hipLaunchKernel => Launch(Form::Stub),
    hipLaunchKernel_spt => Launch(Form::Stub),
    hipLaunchCooperativeKernel => Launch(Form::Stub),
    hipLaunchCooperativeKernel_spt => Launch(Form::Stub),
    hipExtLaunchKernel => Launch(Form::Stub),
    hipLaunchByPtr => Launch(Form::Configured),
    hipModuleLaunchKernel => Launch(Form::Module),
    hipModuleLaunchCooperativeKernel => Launch(Form::Module),
    hipExtModuleLaunchKernel => Launch(Form::WorkItems),
    hipHccModuleLaunchKernel => Launch(Form::WorkItems),
    _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j => Launch(Form::WorkItems),
    _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_ => Launch(Form::WorkItems),
    hipLaunchCooperativeKernelMultiDevice => Launch(Form::StubList),
    hipExtLaunchMultiKernelMultiDevice => Launch(Form::StubList),
    hipModuleLaunchCooperativeKernelMultiDevice => Launch(Form::ModuleList),
    hipLaunchKernelExC => Launch(Form::StubConfig),
    hipDrvLaunchKernelEx => Launch(Form::ModuleConfig),
    hipGraphLaunch => Launch(Form::Graph),
    hipGraphLaunch_spt => Launch(Form::Graph),
    __hipRegisterFunction => RegisterKernel,
    hipModuleGetFunction => GetKernel,
    hipStreamBeginCapture => BeginCapture,
    hipStreamBeginCapture_spt => BeginCapture,
    hipStreamBeginCaptureToGraph => BeginCapture,
    hipStreamEndCapture => EndCapture,
    hipStreamEndCapture_spt => EndCapture,
    // Memory.
    hipMalloc => Allocate(memory::DEVICE, Extent::Bytes),
    hipExtMallocWithFlags => Allocate(memory::DEVICE, Extent::Bytes),
    hipMallocAsync => Allocate(memory::DEVICE, Extent::Bytes),
    hipMallocFromPoolAsync => Allocate(memory::DEVICE, Extent::Bytes),
    hipMallocPitch => Allocate(memory::DEVICE, Extent::Rows),
    hipMemAllocPitch => Allocate(memory::DEVICE, Extent::Rows),
    hipMalloc3D => Allocate(memory::DEVICE, Extent::Slices),
    hipMallocManaged => Allocate(memory::MANAGED, Extent::Bytes),
    hipHostMalloc => Allocate(memory::PINNED, Extent::Bytes),
    hipHostAlloc => Allocate(memory::PINNED, Extent::Bytes),
    hipExtHostAlloc => Allocate(memory::PINNED, Extent::Bytes),
    hipMallocHost => Allocate(memory::PINNED, Extent::Bytes),
    hipMemAllocHost => Allocate(memory::PINNED, Extent::Bytes),
    hipHostRegister => Allocate(memory::REGISTERED, Extent::Given),
    hipMemMap => Allocate(memory::MAPPED, Extent::Given),
    hipIpcOpenMemHandle => Allocate(memory::IPC, Extent::Asked),
    hipIpcGetMemHandle => ExportMemory,
    hipMemGetAddressRange => GetRange,
    hipMemPoolImportPointer => Allocate(memory::IPC, Extent::Asked),
    hipMallocArray => Array(kind::ALLOCATE),
    hipMalloc3DArray => Array(kind::ALLOCATE),
    hipMallocMipmappedArray => Array(kind::ALLOCATE),
    hipArrayCreate => Array(kind::ALLOCATE),
    hipArray3DCreate => Array(kind::ALLOCATE),
    hipFreeArray => Array(kind::FREE),
    hipFreeMipmappedArray => Array(kind::FREE),
    hipArrayDestroy => Array(kind::FREE),
    hipFree => Free,
    hipFreeAsync => Free,
    hipHostFree => Free,
    hipFreeHost => Free,
    hipHostUnregister => Free,
    hipIpcCloseMemHandle => Free,
    hipMemUnmap => Unmap,
    hipDeviceReset => ResetDevice,
    // Copies.
    hipMemcpy => LINEAR.kind_in(3).copy(),
    hipMemcpy_spt => LINEAR.kind_in(3).copy(),
    hipMemcpyAsync => LINEAR.kind_in(3).on(4).copy(),
    hipMemcpyAsync_spt => LINEAR.kind_in(3).on(4).copy(),
    hipMemcpyWithStream => LINEAR.kind_in(3).on(4).copy(),
    hipMemcpyHtoD => LINEAR.going(TO_DEVICE).copy(),
    hipMemcpyHtoDAsync => LINEAR.going(TO_DEVICE).on(3).copy(),
    hipMemcpyDtoH => LINEAR.going(TO_HOST).copy(),
    hipMemcpyDtoHAsync => LINEAR.going(TO_HOST).on(3).copy(),
    hipMemcpyDtoD => LINEAR.going(ON_DEVICE).copy(),
    hipMemcpyDtoDAsync => LINEAR.going(ON_DEVICE).on(3).copy(),
    hipMemcpyPeer => Transfer::of(0, 2, 4).going(ON_DEVICE).copy(),
    hipMemcpyPeerAsync => Transfer::of(0, 2, 4).going(ON_DEVICE).on(5).copy(),
    hipMemcpyToSymbol => Transfer::of(NONE, 1, 2).kind_in(4).copy(),
    hipMemcpyToSymbol_spt => Transfer::of(NONE, 1, 2).kind_in(4).copy(),
    hipMemcpyToSymbolAsync => Transfer::of(NONE, 1, 2).kind_in(4).on(5).copy(),
    hipMemcpyToSymbolAsync_spt => Transfer::of(NONE, 1, 2).kind_in(4).on(5).copy(),
    hipMemcpyFromSymbol => Transfer::of(0, NONE, 2).kind_in(4).copy(),
    hipMemcpyFromSymbol_spt => Transfer::of(0, NONE, 2).kind_in(4).copy(),
    hipMemcpyFromSymbolAsync => Transfer::of(0, NONE, 2).kind_in(4).on(5).copy(),
    hipMemcpyFromSymbolAsync_spt => Transfer::of(0, NONE, 2).kind_in(4).on(5).copy(),
    hipMemcpy2D => Transfer::of(0, 2, 4).rows(5).kind_in(6).copy(),
    hipMemcpy2D_spt => Transfer::of(0, 2, 4).rows(5).kind_in(6).copy(),
    hipMemcpy2DAsync => Transfer::of(0, 2, 4).rows(5).kind_in(6).on(7).copy(),
    hipMemcpy2DAsync_spt => Transfer::of(0, 2, 4).rows(5).kind_in(6).on(7).copy(),
    hipMemcpy2DToArray => Transfer::of(NONE, 3, 5).rows(6).kind_in(7).copy(),
    hipMemcpy2DToArray_spt => Transfer::of(NONE, 3, 5).rows(6).kind_in(7).copy(),
    hipMemcpy2DToArrayAsync => Transfer::of(NONE, 3, 5).rows(6).kind_in(7).on(8).copy(),
    hipMemcpy2DToArrayAsync_spt => Transfer::of(NONE, 3, 5).rows(6).kind_in(7).on(8).copy(),
    hipMemcpy2DFromArray => Transfer::of(0, NONE, 5).rows(6).kind_in(7).copy(),
    hipMemcpy2DFromArray_spt => Transfer::of(0, NONE, 5).rows(6).kind_in(7).copy(),
    hipMemcpy2DFromArrayAsync => Transfer::of(0, NONE, 5).rows(6).kind_in(7).on(8).copy(),
    hipMemcpy2DFromArrayAsync_spt => Transfer::of(0, NONE, 5).rows(6).kind_in(7).on(8).copy(),
    hipMemcpy3D => OPAQUE.copy(),
    hipMemcpy3D_spt => OPAQUE.copy(),
    hipMemcpyParam2D => OPAQUE.copy(),
    hipDrvMemcpy2DUnaligned => OPAQUE.copy(),
    hipDrvMemcpy3D => OPAQUE.copy(),
    hipMemcpy3DAsync => OPAQUE.on(1).copy(),
    hipMemcpy3DAsync_spt => OPAQUE.on(1).copy(),
    hipMemcpyParam2DAsync => OPAQUE.on(1).copy(),
    hipDrvMemcpy3DAsync => OPAQUE.on(1).copy(),
    // Fills.
    hipMemset => FILL.fill(),
    hipMemset_spt => FILL.fill(),
    hipMemsetD8 => FILL.fill(),
    hipMemsetAsync => FILL.on(3).fill(),
    hipMemsetAsync_spt => FILL.on(3).fill(),
    hipMemsetD8Async => FILL.on(3).fill(),
    hipMemsetD16 => FILL.unit(2).fill(),
    hipMemsetD16Async => FILL.unit(2).on(3).fill(),
    hipMemsetD32 => FILL.unit(4).fill(),
    hipMemsetD32Async => FILL.unit(4).on(3).fill(),
    hipMemset2D => Transfer::of(0, NONE, 3).rows(4).fill(),
    hipMemset2D_spt => Transfer::of(0, NONE, 3).rows(4).fill(),
    hipMemset2DAsync => Transfer::of(0, NONE, 3).rows(4).on(5).fill(),
    hipMemset2DAsync_spt => Transfer::of(0, NONE, 3).rows(4).on(5).fill(),
    hipMemset3D => Transfer::of(6, NONE, 10).rows(11).slices(12).fill(),
    hipMemset3D_spt => Transfer::of(6, NONE, 10).rows(11).slices(12).fill(),
    hipMemset3DAsync => Transfer::of(6, NONE, 10).rows(11).slices(12).on(1).fill(),
    hipMemset3DAsync_spt => Transfer::of(6, NONE, 10).rows(11).slices(12).on(1).fill(),
    // Waits, errors and the rest.
    hipDeviceSynchronize => Wait(kind::WAIT_FOR_DEVICE),
    hipStreamSynchronize => Wait(kind::WAIT_FOR_STREAM),
    hipStreamSynchronize_spt => Wait(kind::WAIT_FOR_STREAM),
    hipGetLastError => ReadError,
    hipExtGetLastError => ReadError,
    hipPeekAtLastError => ReadError,
    hipSetDevice => SetDevice,
    hipGetProcAddress => GetFunction,
    hipGetDriverEntryPoint => GetFunction,
    hipGetDriverEntryPoint_spt => GetFunction,
    hipInit => Other,
    hipEventSynchronize => Other,
    hipStreamCreate => Other,
    hipStreamCreateWithFlags => Other,
    hipStreamDestroy => Other,
    hipModuleLoad => Other,
    hipModuleLoadData => Other,
    hipModuleLoadDataEx => Other,
    hipMemCreate => Other,
    hipDeviceEnablePeerAccess => Other,
}
