// SPDX-License-Identifier: GPL-2.0

//! What must hold of each parser on any bytes, and generators of bytes that get far into it.
//!
//! The fuzz targets and the `parsers` test of `rdma_proto` both compile these files.

mod arena;
mod cma;
mod mad;
mod mapper;
#[path = "../../tests/support/rng.rs"]
mod rng;
mod ucm;
mod ucma;

use rng::Rng;
use std::{
    env,
    fmt::Arguments,
    fs,
    path::Path, //
};

/// Is told what sort of thing a parser was given, and whether it was accepted.
pub type Tally<'a> = &'a mut dyn FnMut(Arguments<'_>, bool);

/// A parser under test.
pub struct Parser {
    /// Panics unless the parser treats the input as it should.
    pub property: fn(&[u8], Tally<'_>),
    generate: fn(&mut Rng) -> Vec<u8>,
}

macro_rules! parsers {
    ($($(#[$doc:meta])* $name:ident = $module:ident;)*) => {$(
        $(#[$doc])*
        pub const $name: Parser = Parser {
            property: $module::property,
            generate: $module::generate,
        };
    )*};
}

parsers! {
    /// Connection messages, and an id that receives them.
    MAD = mad;
    /// The header of an `rdma_cm` request, and socket addresses.
    CMA = cma;
    /// The messages of the port mapper.
    MAPPER = mapper;
    /// The commands of the ucm device, by ioctl and by `write()`.
    UCM = ucm;
    /// The commands of `/dev/infiniband/rdma_cm`.
    UCMA = ucma;
}

impl Parser {
    /// Returns the generated inputs, which are always the same and never end.
    pub fn seeds(&self) -> impl Iterator<Item = Vec<u8>> + '_ {
        let mut rng = Rng(1);
        std::iter::repeat_with(move || (self.generate)(&mut rng))
    }

    /// Starts a corpus in the directory that the variable `SEEDS` names, if it is set.
    pub fn save_seeds(&self) {
        let Some(corpus) = env::var_os("SEEDS") else {
            return;
        };
        for (number, seed) in self.seeds().take(1000).enumerate() {
            fs::write(Path::new(&corpus).join(format!("seed-{number}")), seed).unwrap();
        }
    }

    /// Checks the property on one input.
    pub fn check(&self, input: &[u8]) {
        (self.property)(input, &mut |_, _| ());
    }
}

/// Takes an input apart. Past its end there are zeros, so that any input means something.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn up_to(&mut self, len: usize) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(len.min(self.0.len()));
        taken
    }

    fn array<const N: usize>(&mut self) -> [u8; N] {
        padded(self.up_to(N))
    }

    fn u8(&mut self) -> u8 {
        u8::from_le_bytes(self.array())
    }

    fn u16(&mut self) -> u16 {
        u16::from_le_bytes(self.array())
    }
}

/// Cuts `bytes` to length, or fills them up with zeros.
fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let (mut array, len) = ([0; N], bytes.len().min(N));
    array[..len].copy_from_slice(&bytes[..len]);
    array
}

fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}

impl Rng {
    fn index(&mut self, len: usize) -> usize {
        self.below(len as u64) as usize
    }

    fn one_in(&mut self, times: u64) -> bool {
        self.below(times) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.index(choices.len())]
    }

    fn bytes(&mut self, len: usize) -> Vec<u8> {
        (0..len).map(|_| self.next() as u8).collect()
    }

    /// Flips one bit.
    fn damage(&mut self, bytes: &mut [u8]) {
        bytes[self.index(bytes.len())] ^= 1 << self.below(8);
    }
}
