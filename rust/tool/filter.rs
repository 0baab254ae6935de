// SPDX-License-Identifier: GPL-2.0

//! The filters of the command line, which the kernel applies.

use crate::{
    cli,
    listing::Section,
    netlink::{
        self,
        Attrs, //
    },
    place::{
        self,
        Place, //
    }, //
};
use anyhow::{
    bail,
    Context,
    Result, //
};
use clap::Args;
use nix::net::if_::if_nametoindex;
use rdma_proto::report::{
    state_number,
    Attr,
    Part,
    STATES, //
};
use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::Path, //
};

#[derive(Clone, PartialEq)]
enum Word {
    Section(Section),
    Place(Place),
    State(u32),
}

/// A row must meet every condition that is given.
#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Filter", about = None, long_about = None)]
pub(crate) struct Filter {
    /// A section, which may be shortened; a state; or an address, as for --address
    #[arg(value_name = "WORD", value_parser = word)]
    words: Vec<Word>,
    /// Either end: 10.0.0.2, 10.0.0.0/24, 10.0.0.2:4420, [::1]:4420, :4420 or fe80::1%eth0
    #[arg(short, long, value_parser = Place::parse, verbatim_doc_comment)]
    address: Option<Place>,
    /// Our end
    #[arg(long, value_name = "ADDRESS", value_parser = Place::parse, alias = "src")]
    local: Option<Place>,
    /// The other end
    #[arg(long, value_name = "ADDRESS", value_parser = Place::parse, aliases = ["remote", "dst"])]
    peer: Option<Place>,
    /// The port of either end
    #[arg(short, long, value_parser = place::port)]
    port: Option<u16>,
    /// Any of these states, with commas between
    #[arg(short, long, value_delimiter = ',', value_parser = state)]
    state: Vec<u32>,
    /// An RDMA device, or a net device
    #[arg(short, long, value_parser = name, alias = "dev")]
    device: Option<String>,
    /// The id or the name of a process, or a module
    #[arg(long, value_parser = name, aliases = ["pid", "module"])]
    process: Option<String>,
    /// A network namespace, by its name, path or inode number
    #[arg(short, long, value_parser = namespace, alias = "namespace")]
    netns: Option<u64>,
}

fn state(text: &str) -> Result<u32> {
    let number = state_number(text.trim().replace('-', "_").as_bytes());
    number.with_context(|| format!("the states are {}", STATES.join(", ")))
}

fn word(text: &str) -> Result<Word> {
    if let Some(word) = Section::named(text)
        .map(Word::Section)
        .or(state(text).ok().map(Word::State))
    {
        return Ok(word);
    } else if !text.contains(|it: char| it.is_ascii_digit() || ":*".contains(it)) {
        bail!("it is no command, section, state or address; other filters are options, as in --device NAME");
    }
    Place::parse(text).map(Word::Place)
}

fn name(text: &str) -> Result<String> {
    match text.len() {
        1..64 => Ok(text.into()),
        _ => bail!("a name has from 1 to 63 bytes"),
    }
}

fn namespace(text: &str) -> Result<u64> {
    let by_path = fs::metadata(Path::new("/run/netns").join(text))
        .ok()
        .filter(|it| it.is_file());
    let number = text
        .trim_start_matches("net:[")
        .trim_end_matches(']')
        .parse()
        .ok();
    by_path
        .map(|it| it.ino())
        .or(number)
        .context("there is no such network namespace")
}

impl Filter {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns the named sections, each once.
    pub(crate) fn sections(&self) -> Vec<Section> {
        let mut sections = Vec::new();
        for word in &self.words {
            match word {
                Word::Section(it) if !sections.contains(it) => sections.push(*it),
                _ => (),
            }
        }
        sections
    }

    /// As [`Filter::attrs`], for a command that has no sections.
    pub(crate) fn without_sections(&self) -> Attrs {
        if let Some(section) = self.sections().first() {
            cli::refuse(&format!(
                "this command has no section such as {}",
                section.name()
            ));
        }
        self.attrs()
    }

    /// Returns the attributes of a request. There are none if everything matches.
    pub(crate) fn attrs(&self) -> Attrs {
        let (mut either, mut states) = (self.address, self.state.clone());
        for word in &self.words {
            match *word {
                Word::Place(place) if either.replace(place).is_some() => {
                    cli::refuse("two addresses need --local and --peer")
                }
                Word::State(state) => states.push(state),
                _ => (),
            }
        }
        let (mut attrs, mut interfaces) = (Attrs::new(), Vec::new());
        for (attr, place) in [
            (Attr::Either, either),
            (Attr::Local, self.local),
            (Attr::Remote, self.peer),
        ] {
            let Some(place) = place else { continue };
            let mut parts = Attrs::new();
            place
                .end
                .write(|part, it| parts.push(netlink::bytes(part, it)));
            parts.extend(
                place
                    .prefix_len
                    .map(|it| netlink::number(Part::PrefixLen, it)),
            );
            attrs.extend((!parts.is_empty()).then(|| netlink::nest(attr, &parts)));
            interfaces.extend(place.scope);
        }
        attrs.extend(
            self.port
                .map(|it| netlink::bytes(Attr::EitherPort, &it.to_ne_bytes())),
        );
        let mask = states.iter().fold(0u64, |mask, it| mask | (1 << it));
        attrs.extend((mask != 0).then(|| netlink::bytes(Attr::States, &mask.to_ne_bytes())));
        if let Some(name) = &self.device {
            let is_rdma = Path::new("/sys/class/infiniband").join(name).exists();
            match if_nametoindex(name.as_str()) {
                Ok(index) if !is_rdma => interfaces.push(index),
                _ => attrs.push(netlink::text(Attr::Device, name)),
            }
        }
        attrs.extend(self.process.as_deref().map(process));

        interfaces.dedup();
        let netns = match interfaces[..] {
            [] => self.netns,
            [index] => {
                // An index means something only in our own namespace.
                let own = namespace("/proc/self/ns/net").ok();
                if self.netns.is_some_and(|it| Some(it) != own) {
                    cli::refuse(
                        "an interface is one of our own namespace; run rdma-cm in the other",
                    );
                }
                attrs.push(netlink::number(Attr::Ifindex, index));
                own
            }
            _ => cli::refuse("the filter names two interfaces"),
        };
        attrs.extend(netns.map(|it| netlink::bytes(Attr::Netns, &it.to_ne_bytes())));
        attrs
    }
}

/// Also takes an owner as the listings show it.
fn process(text: &str) -> netlink::Nla {
    let pid = text
        .strip_suffix(')')
        .and_then(|it| it.rsplit_once('('))
        .map_or(text, |it| it.1);
    let module = text.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    match pid.parse() {
        Ok(pid) => netlink::number(Attr::Pid, pid),
        Err(_) => netlink::text(Attr::Owner, module.unwrap_or(text)),
    }
}
