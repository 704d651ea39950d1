//! The address table agrees with a plain list under random operations.

use oxacc_runtime::DeviceAddress;
use oxacc_runtime::device::Region;
use oxacc_runtime::table::{AddressTable, HostRange, Presence};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Both address spaces are small, so that ranges often touch and overlap.
const SPACE: usize = 96;

#[derive(Clone, Debug)]
enum Operation {
    Insert { start: usize, size: usize },
    Remove { start: usize },
    Map { choice: usize, host: usize },
    Retain { host: usize, size: usize },
    Release { host: usize, size: usize },
}

#[derive(Clone, Debug)]
struct Item {
    start: usize,
    size: usize,
    /// The host address and the references.
    mapping: Option<(usize, usize)>,
}

impl Item {
    fn holds(&self, address: usize) -> bool {
        (self.start..self.start + self.size.max(1)).contains(&address)
    }

    fn mirrors(&self, host: usize) -> bool {
        self.mapping.is_some_and(|(start, _)| (start..start + self.size).contains(&host))
    }
}

fn operation() -> impl Strategy<Value = Operation> {
    prop_oneof![
        3 => (0..SPACE, 0..16usize).prop_map(|(start, size)| Operation::Insert { start, size }),
        2 => (0..SPACE).prop_map(|start| Operation::Remove { start }),
        3 => (0..SPACE, 0..SPACE).prop_map(|(choice, host)| Operation::Map { choice, host }),
        2 => (0..SPACE, 1..6usize).prop_map(|(host, size)| Operation::Retain { host, size }),
        4 => (0..SPACE, 1..6usize).prop_map(|(host, size)| Operation::Release { host, size }),
    ]
}

fn device(address: usize) -> DeviceAddress {
    DeviceAddress(address as u64)
}

fn range(host: usize, size: usize) -> HostRange {
    (host..host + size).into()
}

/// The item that mirrors every byte of a host range.
fn around(model: &mut [Item], host: usize, size: usize) -> Option<&mut Item> {
    model.iter_mut().find(|item| (host..host + size).all(|byte| item.mirrors(byte)))
}

fn is_absent(model: &[Item], host: usize, size: usize) -> bool {
    !(host..host + size).any(|byte| model.iter().any(|item| item.mirrors(byte)))
}

fn apply(table: &mut AddressTable<usize>, model: &mut Vec<Item>, operation: Operation) {
    match operation {
        Operation::Insert { start, size } => {
            if !(start..start + size.max(1)).any(|byte| model.iter().any(|item| item.holds(byte))) {
                table.insert(Region { start: device(start), size }, start);
                model.push(Item { start, size, mapping: None });
            }
        }
        Operation::Remove { start } => {
            let expected = model.extract_if(.., |item| item.start == start).next().map(|item| item.start);
            assert_eq!(table.remove(device(start)).map(|entry| entry.owner), expected);
        }
        Operation::Map { choice, host } => {
            if let Some(index) = choice.checked_rem(model.len())
                && let Item { start, size: size @ 1.., mapping: None } = model[index]
                && is_absent(model, host, size)
            {
                table.map(device(start), host);
                model[index].mapping = Some((host, 1));
            }
        }
        Operation::Retain { host, size } => {
            let expected = around(model, host, size).and_then(|item| item.mapping.as_mut()).map(|(_, references)| {
                *references += 1;
                *references
            });
            assert_eq!(table.retain(range(host, size)), expected);
        }
        Operation::Release { host, size } => {
            let expected = around(model, host, size).map(|item| {
                item.mapping = item.mapping.map(|(host, count)| (host, count - 1)).filter(|&(_, count)| count > 0);
                (device(item.start), item.mapping.map_or(0, |(_, count)| count))
            });
            assert_eq!(table.release(range(host, size)), expected);
        }
    }
}

fn compare(table: &AddressTable<usize>, model: &mut [Item]) {
    assert_eq!(table.iter().count(), model.len());
    for address in 0..SPACE + 16 {
        let found = table.find(device(address)).map(|entry| (entry.owner, entry.references()));
        let item = model.iter().find(|item| item.holds(address));
        assert_eq!(found, item.map(|item| (item.start, item.mapping.map_or(0, |(_, count)| count))));

        let size = 1 + address % 7;
        let mirror = around(model, address, size).and_then(|item| Some(item.start + address - item.mapping?.0));
        match table.presence(range(address, size)) {
            Presence::Present(found) => assert_eq!(Some(found), mirror.map(device)),
            Presence::Absent => assert!(is_absent(model, address, size)),
            Presence::Partial(_) => assert!(mirror.is_none() && !is_absent(model, address, size)),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_table_agrees_with_a_list(operations in prop::collection::vec(operation(), 1..120)) {
        let (mut table, mut model) = (AddressTable::default(), Vec::new());
        for operation in operations {
            apply(&mut table, &mut model, operation);
            compare(&table, &mut model);
        }
    }
}
