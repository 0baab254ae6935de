# SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause)
---
name: rdma-cm-diag
protocol: genetlink
uapi-header: rdma/rdma_cm_diag.h

doc: |
  The ids of the RDMA connection managers, their peers and their failures.

  A reader is the owner of the socket, in the socket's network namespace. It
  gets what its own processes have made there. Root gets all of its namespace,
  and from the first namespace all of every other.

definitions:
  -
    name: layer
    type: enum
    entries: [rdma-cm, ib-cm]
  -
    name: transport
    type: enum
    entries: [infiniband, roce, iwarp]
  -
    name: state
    type: enum
    entries: [idle, listen, req-sent, req-rcvd, mra-req-sent, mra-req-rcvd,
              rep-sent, rep-rcvd, mra-rep-sent, mra-rep-rcvd, established,
              dreq-sent, dreq-rcvd, timewait, sidr-req-sent, sidr-req-rcvd,
              addr-query, addr-resolved, route-query, route-resolved, connect,
              disconnect, addr-bound, device-removal, destroying,
              addrinfo-query, addrinfo-resolved, listening, requested,
              accepting, connecting, closing, closed]

attribute-sets:
  -
    name: endpoint
    doc: >-
      One end of a connection. What is not known is left out, and in a filter
      then matches any.
    attributes:
      -
        name: ip4
        type: u32
        byte-order: big-endian
        display-hint: ipv4
      -
        name: ip6
        doc: An IPv6 address or a GID.
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
      -
        name: lid
        type: u32
      -
        name: port
        type: u16
      -
        name: service
        doc: A service id that is no port.
        type: uint
      -
        name: prefix-len
        doc: In a filter, how many bits of the address must match.
        type: u32
        checks:
          max: 128
      -
        name: via
        doc: In a path, the number of the local port.
        type: u32
  -
    name: rdma-cm-diag
    attributes:
      -
        name: netns
        doc: The inode number of the owner's network namespace.
        type: uint
      -
        name: module
        doc: The owner, if that is a module.
        type: string
      -
        name: process
        doc: >-
          The owner, if that is a process. Like every name, it has escapes for
          all but printable ASCII.
        type: string
      -
        name: uid
        type: uint
      -
        name: pid
        doc: >-
          Only readers in the first PID namespace get it, or may filter by it.
        type: uint
      -
        name: local
        type: nest
        nested-attributes: endpoint
      -
        name: remote
        type: nest
        nested-attributes: endpoint
      -
        name: age-ms
        doc: Since the id was made, or the failure last happened.
        type: uint
      -
        name: layer
        type: u32
        enum: layer
      -
        name: id
        doc: >-
          The cm-idn of an id of rdma_cm, or the number on the wire of one of
          ib_cm.
        type: uint
      -
        name: cookie
        doc: Names an id within its layer, for kill.
        type: uint
      -
        name: state
        doc: The state on the wire, or else that of rdma_cm.
        type: u32
        enum: state
      -
        name: cm-state
        doc: The state of rdma_cm.
        type: u32
        enum: state
      -
        name: lap-state
        type: string
      -
        name: device
        type: string
        checks:
          max-len: 63
      -
        name: port
        doc: The number of a port of the device.
        type: uint
      -
        name: backlog
        type: uint
      -
        name: service
        type: uint
      -
        name: qpn
        type: uint
      -
        name: remote-qpn
        type: uint
      -
        name: initiator-depth
        type: uint
      -
        name: responder-resources
        type: uint
      -
        name: resends
        type: uint
      -
        name: path
        doc: The far end, and the local port.
        type: nest
        nested-attributes: endpoint
      -
        name: alternate-path
        type: nest
        nested-attributes: endpoint
      -
        name: silent-ms
        type: uint
      -
        name: peer
        type: nest
        nested-attributes: endpoint
      -
        name: round-trip-ms
        type: uint
      -
        name: timeout-ms
        type: uint
      -
        name: window
        type: uint
      -
        name: in-flight
        type: uint
      -
        name: waiting
        type: uint
      -
        name: count
        type: uint
      -
        name: cause
        doc: For people. The words may change.
        type: string
      -
        name: kind
        doc: The label of a cause, for programs.
        type: string
      -
        name: event
        type: string
      -
        name: status
        doc: Zero, a negative errno, or the peer's positive reason.
        type: s32
      -
        name: transport
        type: u32
        enum: transport
      -
        name: active
        type: flag
      -
        name: qp1-failed
        type: flag
      -
        name: mtu
        doc: The port's active MTU, in bytes.
        type: uint
      -
        name: link
        doc: The port's net device in the reader's namespace.
        type: string
      -
        name: link-up
        type: flag
      -
        name: link-carrier
        type: flag
      -
        name: link-ipv4
        doc: The link has an IPv4 address.
        type: flag
      -
        name: link-mtu
        type: uint
      -
        name: gids
        doc: How many RoCE GIDs in the reader's namespace are not link-local.
        type: uint
      -
        name: connects
        type: uint
      -
        name: accepts
        type: uint
      -
        name: connect-us
        doc: The sum of the times to connect.
        type: uint
      -
        name: unkept
        doc: Failures for which there was no room in any history.
        type: uint
      -
        name: limit-us
        doc: The longest time to connect that a bucket counts.
        type: uint
      -
        name: either
        doc: Either end must match.
        type: nest
        nested-attributes: endpoint
      -
        name: either-port
        doc: Either end must have this port.
        type: u16
      -
        name: states
        doc: >-
          A bit for each value of the enum state. The state or the cm-state
          must be one of these.
        type: uint
      -
        name: ifindex
        type: u32
      -
        name: owner
        doc: The name of the process or the module.
        type: string
        checks:
          max-len: 63
      -
        name: brief
        doc: No QP is asked for its state.
        type: flag

operations:
  list:
    -
      name: listener-get
      doc: List the listeners that match.
      attribute-set: rdma-cm-diag
      dump:
        request:
          attributes: &filter
            [netns, pid, local, remote, device, either, either-port, states,
             ifindex, owner, brief]
        reply:
          attributes: [netns, module, process, uid, pid, local, remote,
                       device, age-ms, layer, id, cookie, state, cm-state,
                       backlog]
    -
      name: connection-get
      doc: List the other ids that match. One whose QP is in error has a cause.
      attribute-set: rdma-cm-diag
      dump:
        request:
          attributes: *filter
        reply:
          attributes: [netns, module, process, uid, pid, local, remote,
                       device, age-ms, layer, id, cookie, state, cm-state,
                       lap-state, service, qpn, remote-qpn, initiator-depth,
                       responder-resources, resends, path, alternate-path,
                       silent-ms, cause]
    -
      name: peer-get
      doc: List the peers whose pace is known.
      attribute-set: rdma-cm-diag
      dump:
        request:
          attributes: *filter
        reply:
          attributes: [netns, module, device, port, peer, round-trip-ms,
                       timeout-ms, window, in-flight, waiting, silent-ms]
    -
      name: failure-get
      doc: List the latest failures that match.
      attribute-set: rdma-cm-diag
      dump:
        request:
          attributes: *filter
        reply:
          attributes: [netns, module, process, uid, pid, local, remote,
                       device, age-ms, count, cause, kind]
    -
      name: port-get
      doc: List the ports that serve the reader's namespace.
      attribute-set: rdma-cm-diag
      dump:
        reply:
          attributes: [device, port, transport, active, qp1-failed, mtu, link,
                       link-up, link-carrier, link-ipv4, link-mtu, gids]
    -
      name: stats-get
      doc: >-
        Get the counters. There is a message with the totals, one for each kind
        of cause, and one for each bucket of times, which does not count the
        shorter ones.
      attribute-set: rdma-cm-diag
      dump:
        reply:
          attributes: [connects, accepts, connect-us, unkept, kind, limit-us,
                       count]
    -
      name: kill
      doc: End an established connection, at both ends.
      attribute-set: rdma-cm-diag
      flags: [uns-admin-perm]
      do:
        request:
          attributes: [layer, cookie]
    -
      name: watch
      doc: Set the filter for what this socket gets from the group.
      attribute-set: rdma-cm-diag
      do:
        request:
          attributes: *filter
    -
      name: offered-get
      doc: >-
        Get how many messages were for this socket since its first watch. Those
        that it has not received before the reply were lost.
      attribute-set: rdma-cm-diag
      do:
        reply:
          attributes: [count]
    -
      name: event-ntf
      doc: >-
        An event or a failure. It has the uid and the pid only for a socket
        that has asked to watch from the first user and PID namespaces.
      attribute-set: rdma-cm-diag
      mcgrp: events
      event:
        attributes: [netns, module, process, uid, pid, local, remote, device,
                     state, cm-state, event, status, cause, kind]

mcast-groups:
  list:
    -
      name: events
