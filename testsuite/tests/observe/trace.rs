//! Reads a timeline, and holds it to the Trace Event Format as Perfetto reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

/// A process and a thread.
type TrackId = (u32, u32);

#[derive(Deserialize)]
struct File {
    #[serde(rename = "traceEvents")]
    events: Vec<Event>,
    summary: String,
}

/// Each phase with the fields that the format requires of it.
#[derive(Deserialize)]
#[serde(tag = "ph")]
enum Event {
    #[serde(rename = "M")]
    Metadata { pid: u32, tid: u32, name: String, args: BTreeMap<String, String> },
    #[serde(rename = "X")]
    Complete { pid: u32, tid: u32, name: String, cat: String, ts: f64, dur: f64, args: Option<Value> },
    #[serde(rename = "s")]
    FlowStart(FlowEnd),
    #[serde(rename = "f")]
    FlowFinish(FlowEnd),
    #[serde(rename = "C")]
    Counter { args: BTreeMap<String, u64> },
}

#[derive(Deserialize)]
struct FlowEnd {
    pid: u32,
    tid: u32,
    name: String,
    cat: String,
    id: u64,
    ts: f64,
    bp: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    pub process: u32,
    pub track: String,
    pub name: String,
    pub category: String,
    pub start: u64,
    pub end: u64,
    pub arguments: Value,
}

pub struct Trace {
    /// In order of their start.
    pub slices: Vec<Slice>,
    /// Each arrow's name, and the slices that it joins.
    pub arrows: Vec<(String, Slice, Slice)>,
    pub memory: Vec<u64>,
    pub summary: String,
}

fn nanos(microseconds: f64) -> u64 {
    assert!(microseconds >= 0.0);
    (microseconds * 1e3).round() as u64
}

impl Trace {
    /// Panics unless every track has a name, no slices on one overlap, and every arrow runs forward between slices.
    pub fn read(path: &Path) -> Self {
        let File { events, summary } = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let (mut names, mut tracks) = (BTreeMap::new(), BTreeMap::<TrackId, Vec<Slice>>::new());
        let (mut tails, mut heads, mut memory) = (BTreeMap::new(), Vec::new(), Vec::new());
        for event in events {
            match event {
                Event::Metadata { pid, tid, name, args } if name == "thread_name" => {
                    names.insert((pid, tid), args["name"].clone());
                }
                Event::Metadata { name, .. } => assert_eq!(name, "process_name"),
                Event::Complete { pid, tid, name, cat, ts, dur, args } => {
                    let (track, start, arguments) = (names[&(pid, tid)].clone(), nanos(ts), args.unwrap_or_default());
                    let slice =
                        Slice { process: pid, track, name, category: cat, start, end: start + nanos(dur), arguments };
                    tracks.entry((pid, tid)).or_default().push(slice);
                }
                Event::FlowStart(tail) => assert!(tails.insert(tail.id, tail).is_none(), "two arrows have one id"),
                Event::FlowFinish(head) => heads.push(head),
                Event::Counter { args } => memory.push(args["bytes"]),
            }
        }
        for slices in tracks.values_mut() {
            slices.sort_by_key(|slice| slice.start);
            slices.array_windows().for_each(|[a, b]| assert!(a.end <= b.start, "{a:?} overlaps {b:?}"));
        }
        let around = |end: &FlowEnd| {
            let (slices, time) = (&tracks[&(end.pid, end.tid)], nanos(end.ts));
            let slice = &slices[slices.partition_point(|slice| slice.start <= time) - 1];
            assert!(time < slice.end, "an arrow ends outside any slice");
            slice.clone()
        };
        let arrow = |head: FlowEnd| {
            let tail = tails.get(&head.id)?;
            assert_eq!((&tail.name, &tail.cat, head.bp.as_deref()), (&head.name, &head.cat, Some("e")));
            assert!(tail.ts <= head.ts, "an arrow runs backward");
            Some((tail.name.clone(), around(tail), around(&head)))
        };
        let arrows = heads.into_iter().filter_map(arrow).collect();
        let mut slices: Vec<_> = tracks.into_values().flatten().collect();
        slices.sort_by_key(|slice| slice.start);
        Self { slices, arrows, memory, summary }
    }

    /// The kernels as the device ran them.
    pub fn launches(&self) -> Vec<&Slice> {
        self.slices.iter().filter(|slice| slice.category == "launch").collect()
    }

    pub fn launch_tracks(&self) -> BTreeSet<&str> {
        self.launches().into_iter().map(|slice| slice.track.as_str()).collect()
    }
}
