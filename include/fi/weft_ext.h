/* Weft's extensions to libfabric, for C and C++. */
#ifndef FI_WEFT_EXT_H
#define FI_WEFT_EXT_H

#include <rdma/fi_endpoint.h>

/* fi_open_ops(&ep->fid, FI_WEFT_STATS_OPS, 0, (void **)&ops, NULL) gives a struct fi_weft_ops_stats. */
#define FI_WEFT_STATS_OPS "weft_stats_1"

struct fi_weft_ops_stats {
  size_t size;
  /* Reads one figure that fi_weft(7) lists, such as "cache_hits" or "links.shm.eager_bytes".
   * Returns 0, or -FI_ENOENT if this endpoint has no such figure. */
  int (*get)(struct fid_ep* ep, const char* name, uint64_t* value);
};

#endif
