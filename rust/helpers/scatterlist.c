// SPDX-License-Identifier: GPL-2.0

#include <linux/highmem.h>
#include <linux/scatterlist.h>
#include <rdma/ib_verbs.h>

void *rust_rdma_helper_lowmem_page_address(struct page *page)
{
	return PageHighMem(page) ? NULL : page_address(page);
}

void rust_rdma_helper_sg_set_buf(struct scatterlist *entry, const void *start, unsigned int size)
{
	sg_set_buf(entry, start, size);
}

void rust_rdma_helper_ib_sge_from_sg(struct ib_sge *span, const struct scatterlist *entry, u32 key)
{
	*span = (struct ib_sge){ sg_dma_address(entry), sg_dma_len(entry), key };
}

int rust_rdma_helper_ib_dma_map_sg(struct ib_device *device, struct scatterlist *list, int count,
				   enum dma_data_direction direction)
{
	return ib_dma_map_sg(device, list, count, direction);
}

void rust_rdma_helper_ib_dma_unmap_sg(struct ib_device *device, struct scatterlist *list,
				      int count, enum dma_data_direction direction)
{
	ib_dma_unmap_sg(device, list, count, direction);
}

void rust_rdma_helper_ib_dma_sync_sg_for_cpu(struct ib_device *device, struct scatterlist *list,
					     int count, enum dma_data_direction direction)
{
	if (!ib_uses_virt_dma(device))
		dma_sync_sg_for_cpu(device->dma_device, list, count, direction);
}

void rust_rdma_helper_ib_dma_sync_sg_for_device(struct ib_device *device, struct scatterlist *list,
						int count, enum dma_data_direction direction)
{
	if (!ib_uses_virt_dma(device))
		dma_sync_sg_for_device(device->dma_device, list, count, direction);
}
