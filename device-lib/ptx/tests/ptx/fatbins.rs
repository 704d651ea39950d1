//! The files in `fatbins` were made by the `fatbinary` of CUDA 12.9 from a kernel that does nothing: PTX for sm_90, a
//! cubin and PTX for sm_75, without compression and with each of its kinds; and one from the cubin alone.

use oxacc_ptx::Source;
use oxacc_ptx::fatbin::{self, Error, Format};

const WITH_PTX: [&[u8]; 3] = [
    include_bytes!("fatbins/plain.fatbin"),
    include_bytes!("fatbins/lz4.fatbin"),
    include_bytes!("fatbins/zstd.fatbin"),
];

#[test]
fn the_ptx_for_the_oldest_architecture_is_taken() {
    for file in WITH_PTX {
        assert_eq!((Format::of(file), fatbin::length(&file[..fatbin::HEADER_BYTES])), (Format::Fatbin, Ok(file.len())));
        let module = oxacc_ptx::parse(&Source::from_bytes("", &fatbin::ptx(file).unwrap())).unwrap();
        assert_eq!(module.kernels().next().unwrap().name, "nothing_75");
    }
}

#[test]
fn machine_code_alone_is_refused() {
    assert_eq!(fatbin::ptx(include_bytes!("fatbins/no-ptx.fatbin")), Err(Error::NoPtx));
    assert_eq!(fatbin::ptx(b"\x7fELF\x02\x01"), Err(Error::Cubin));
}

#[test]
fn a_fatbin_that_is_cut_short_is_refused() {
    for file in WITH_PTX {
        for length in fatbin::MAGIC.len()..file.len() {
            std::assert_matches!(fatbin::ptx(&file[..length]), Err(Error::Damaged(_)), "{length} bytes");
        }
    }
}

#[test]
fn no_damaged_byte_yields_more_text_than_the_file_could_hold() {
    for file in WITH_PTX {
        for (index, byte) in (0..file.len()).flat_map(|index| [(index, 0), (index, 0xff)]) {
            let mut damaged = file.to_vec();
            damaged[index] = byte;
            assert!(fatbin::ptx(&damaged).map_or(0, |text| text.len()) <= file.len());
        }
    }
}
