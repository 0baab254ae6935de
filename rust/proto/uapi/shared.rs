// SPDX-License-Identifier: GPL-2.0

//! What both devices take from the kernel's `ib_user_sa.h` and `ib_user_verbs.h`.

#![expect(missing_docs)]

use super::{
    get_next,
    layouts,
    put_next,
    Be,
    Plain,
    Reserved, //
};

layouts! {
    PathRec = ib_user_path_rec {
        dgid: [u8; 16],
        sgid: [u8; 16],
        dlid: Be<u16>,
        slid: Be<u16>,
        raw_traffic: u32,
        flow_label: Be<u32>,
        reversible: u32,
        mtu: u32,
        pkey: Be<u16>,
        hop_limit: u8,
        traffic_class: u8,
        numb_path: u8,
        sl: u8,
        mtu_selector: u8,
        rate_selector: u8,
        rate: u8,
        packet_life_time_selector: u8,
        packet_life_time: u8,
        preference: u8,
    }

    PackedPath = ib_path_rec_data {
        flags: u32,
        reserved: Reserved<4>,
        path_rec: [u8; 64],
    }

    GlobalRoute = ib_uverbs_global_route {
        dgid: [u8; 16],
        flow_label: u32,
        sgid_index: u8,
        hop_limit: u8,
        traffic_class: u8,
        reserved: Reserved<1>,
    }

    AhAttr = ib_uverbs_ah_attr {
        grh: GlobalRoute,
        dlid: u16,
        sl: u8,
        src_path_bits: u8,
        static_rate: u8,
        is_global: u8,
        port_num: u8,
        reserved: Reserved<1>,
    }

    QpAttr = ib_uverbs_qp_attr {
        qp_attr_mask: u32,
        qp_state: u32,
        cur_qp_state: u32,
        path_mtu: u32,
        path_mig_state: u32,
        qkey: u32,
        rq_psn: u32,
        sq_psn: u32,
        dest_qp_num: u32,
        qp_access_flags: u32,
        ah_attr: AhAttr,
        alt_ah_attr: AhAttr,
        max_send_wr: u32,
        max_recv_wr: u32,
        max_send_sge: u32,
        max_recv_sge: u32,
        max_inline_data: u32,
        pkey_index: u16,
        alt_pkey_index: u16,
        en_sqd_async_notify: u8,
        sq_draining: u8,
        max_rd_atomic: u8,
        max_dest_rd_atomic: u8,
        min_rnr_timer: u8,
        port_num: u8,
        timeout: u8,
        retry_cnt: u8,
        rnr_retry: u8,
        alt_port_num: u8,
        alt_timeout: u8,
        reserved: Reserved<5>,
    }
}

impl Plain for [PathRec; 2] {
    type Bytes = [u8; 2 * PathRec::SIZE];
    const SIZE: usize = 2 * PathRec::SIZE;
    const ZERO: Self = [PathRec::ZERO; 2];

    fn get(bytes: &[u8]) -> Self {
        let offset = &mut 0;
        [get_next(bytes, offset), get_next(bytes, offset)]
    }

    fn put(&self, bytes: &mut [u8]) {
        let offset = &mut 0;
        self.iter().for_each(|it| put_next(it, bytes, offset));
    }
}
