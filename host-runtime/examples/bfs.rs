//! A breadth-first search of a grid, with the kernel in `bfs.ptx`.
//!
//! `cargo run -p oxacc-runtime --example bfs`

use oxacc_runtime::{Accelerator, Dim3, LaunchShape, Result};

const SIDE: u32 = 64;
const VERTICES: u32 = SIDE * SIDE;
const THREADS: u32 = 128;
const UNREACHED: u32 = u32::MAX;

fn main() -> Result<()> {
    let device = Accelerator::open()?;
    let module = device.load("bfs.ptx", include_str!("bfs.ptx"))?;
    let (expand, found) = (module.kernel("expand")?, module.variable::<u32>("found")?);

    // The graph lives only on the device, and the levels on both sides.
    let (offsets, edges) = grid();
    let (offsets, edges) = (device.buffer(&offsets)?, device.buffer(&edges)?);
    let mut levels = vec![UNREACHED; VERTICES as usize];
    levels[0] = 0;
    let mirror = device.map(&levels)?;

    let (grid, block) = (Dim3::new(VERTICES.div_ceil(THREADS), 1, 1), Dim3::new(THREADS, 1, 1));
    let shape = LaunchShape { grid, block, dynamic_shared: 0 };
    for level in 0u32.. {
        found.write(&[0])?;
        // SAFETY: the graph has `VERTICES` vertices, each with a level, and its edges lead only to them.
        unsafe { device.launch(&expand, shape, &[&offsets, &edges, &mirror, &VERTICES, &level]) }?;
        if found.read()? == [0] {
            break;
        }
    }
    device.unmap_copy_out(&mut levels)?;

    assert!((0..VERTICES).all(|vertex| levels[vertex as usize] == vertex / SIDE + vertex % SIDE));
    println!("{}: the far corner is {} steps away", device.info().name, levels[levels.len() - 1]);
    Ok(())
}

/// A square grid in compressed sparse rows.
fn grid() -> (Vec<u32>, Vec<u32>) {
    let (mut offsets, mut edges) = (vec![0], Vec::new());
    for (y, x) in (0..VERTICES).map(|vertex| (vertex / SIDE, vertex % SIDE)) {
        let around = [(y.wrapping_sub(1), x), (y + 1, x), (y, x.wrapping_sub(1)), (y, x + 1)];
        edges.extend(around.into_iter().filter(|&(y, x)| y < SIDE && x < SIDE).map(|(y, x)| y * SIDE + x));
        offsets.push(edges.len() as u32);
    }
    (offsets, edges)
}

#[test]
fn finds_every_distance() -> Result<()> {
    main()
}
