// SPDX-License-Identifier: GPL-2.0
/* Values to and from text. Bytes are "x" and hexadecimal digits. */

#include <linux/hex.h>

#include "core.h"

int probe_parse(char *text, struct probe_args *args)
{
	char *word;

	while ((word = strsep(&text, " "))) {
		if (args->count == PROBE_MAX_ARGS)
			return -E2BIG;
		args->key[args->count] = strsep(&word, "=");
		if (!word)
			return -EINVAL;
		args->value[args->count++] = word;
	}
	return 0;
}

const char *probe_string(const struct probe_args *args, const char *key)
{
	int i = match_string(args->key, args->count, key);

	return i < 0 ? NULL : args->value[i];
}

u64 probe_number(const struct probe_args *args, const char *key, u64 fallback)
{
	const char *text = probe_string(args, key);
	u64 value;

	return !text || WARN_ON(kstrtou64(text, 0, &value)) ? fallback : value;
}

/* Returns how many bytes were given, which is 0 if the key is missing. */
size_t probe_copy(const struct probe_args *args, const char *key, void *to, size_t max)
{
	const char *text = probe_string(args, key);
	size_t len = text ? strlen(text) / 2 : 0;

	return !text || WARN_ON(text[0] != 'x' || len > max || hex2bin(to, text + 1, len)) ? 0 : len;
}

void probe_bytes(const struct probe_args *args, const char *key, struct probe_bytes *bytes)
{
	bytes->data = probe_string(args, key) ? bytes->buf : NULL;
	bytes->len = probe_copy(args, key, bytes->buf, sizeof(bytes->buf));
}

/*
 * An InfiniBand path if there is a "dlid", or Omni-Path if that is large, and otherwise a RoCE v2
 * one. rxe needs "dmac" only to recognise a path to itself.
 */
bool probe_path(const struct probe_args *args, const char *dgid_key, struct sa_path_rec *path)
{
	if (!probe_string(args, "sgid") || !probe_string(args, dgid_key))
		return false;
	*path = (struct sa_path_rec) {
		.flow_label = cpu_to_be32(probe_number(args, "flow_label", 0)),
		.hop_limit = probe_number(args, "hop_limit", 64),
		.traffic_class = probe_number(args, "traffic_class", 0),
		.pkey = cpu_to_be16(probe_number(args, "pkey", 0xffff)),
		.sl = probe_number(args, "sl", 0),
		.mtu = probe_number(args, "mtu", IB_MTU_1024),
		.rate = probe_number(args, "rate", IB_RATE_10_GBPS),
		.packet_life_time = probe_number(args, "packet_life", 12),
	};
	probe_copy(args, "sgid", &path->sgid, sizeof(path->sgid));
	probe_copy(args, dgid_key, &path->dgid, sizeof(path->dgid));
	if (probe_number(args, "dlid", 0) > U16_MAX) {
		path->rec_type = SA_PATH_REC_TYPE_OPA;
		path->opa.slid = cpu_to_be32(probe_number(args, "slid", 0));
		path->opa.dlid = cpu_to_be32(probe_number(args, "dlid", 0));
	} else if (probe_string(args, "dlid")) {
		path->rec_type = SA_PATH_REC_TYPE_IB;
		path->ib.slid = cpu_to_be16(probe_number(args, "slid", 0));
		path->ib.dlid = cpu_to_be16(probe_number(args, "dlid", 0));
	} else {
		path->rec_type = SA_PATH_REC_TYPE_ROCE_V2;
		path->roce.route_resolved = true;
		probe_copy(args, "dmac", path->roce.dmac, ETH_ALEN);
	}
	return true;
}

void probe_put_hex(struct seq_buf *line, const char *key, const void *data, size_t len)
{
	seq_buf_printf(line, " %s=x", key);
	for (size_t i = 0; i < len; i += 64)
		seq_buf_printf(line, "%*phN", (int)min(len - i, 64), data + i);
}

void probe_put_path(struct seq_buf *line, const struct sa_path_rec *path)
{
	probe_put_hex(line, "sgid", &path->sgid, sizeof(path->sgid));
	probe_put_hex(line, "dgid", &path->dgid, sizeof(path->dgid));
	if (path->rec_type != SA_PATH_REC_TYPE_IB) {
		probe_put_hex(line, "dmac", path->roce.dmac, ETH_ALEN);
		PUT(line, path, roce.route_resolved);
	} else {
		seq_buf_printf(line, " slid=%u dlid=%u", be16_to_cpu(path->ib.slid),
			       be16_to_cpu(path->ib.dlid));
	}
	seq_buf_printf(line, " service=%llu flow_label=%u pkey=%u", be64_to_cpu(path->service_id),
		       be32_to_cpu(path->flow_label), be16_to_cpu(path->pkey));
	seq_buf_printf(line, " selectors=%u%u%u", path->mtu_selector, path->rate_selector,
		       path->packet_life_time_selector);
	PUT(line, path, rec_type);
	PUT(line, path, hop_limit);
	PUT(line, path, traffic_class);
	PUT(line, path, reversible);
	PUT(line, path, sl);
	PUT(line, path, mtu);
	PUT(line, path, rate);
	PUT(line, path, packet_life_time);
}
