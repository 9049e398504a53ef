#include "support/fabric.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>

namespace weft::test {
namespace {

/// Calls one of libfabric's functions that take (parent, attributes, result, context).
template <typename T, typename Parent, typename Attr>
Handle<T> open_with(int (*open)(Parent*, Attr*, T**, void*), Parent* parent, Attr* attr,
                    Where where = Where()) {
  T* object = nullptr;
  must(open(parent, attr, &object, nullptr), where);
  return Handle<T>(object);
}

Handle<fid_fabric> open_fabric(fi_fabric_attr* attr) {
  fid_fabric* fabric = nullptr;
  must(fi_fabric(attr, &fabric, nullptr));
  return Handle<fid_fabric>(fabric);
}

}  // namespace

void fail(const std::string& what, Where where) {
  throw std::runtime_error(std::string(where.file) + ":" + std::to_string(where.line) + ": " + what);
}

ssize_t must(ssize_t result, Where where) {
  if (result < 0) fail(std::string("the call failed: ") + fi_strerror(static_cast<int>(-result)), where);
  return result;
}

void close_fid(fid* object) {
  const std::size_t kind = object->fclass;
  EXPECT_EQ(fi_close(object), 0) << "closing an object of class " << kind;
}

std::string provider_name() {
  const char* name = std::getenv("FI_PROVIDER");
  return name != nullptr ? name : "weft";
}

Handle<fi_info> make_hints(const Options& options) {
  Handle<fi_info> hints(fi_allocinfo());
  hints->caps = options.caps;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->op_flags = options.tx_flags;
  hints->rx_attr->op_flags = options.rx_flags;
  hints->domain_attr->mr_mode = options.mr_mode;
  hints->domain_attr->threading = options.threading;
  hints->domain_attr->data_progress = options.progress;
  hints->domain_attr->av_type = options.av_type;
  hints->fabric_attr->prov_name = strdup(provider_name().c_str());
  return hints;
}

Handle<fi_info> get_info(const fi_info* hints) {
  fi_info* info = nullptr;
  if (fi_getinfo(kApiVersion, nullptr, nullptr, 0, hints, &info) != 0) {
    fail("provider " + provider_name() +
         " is missing or refused: check FI_PROVIDER_PATH, set FI_LOG_LEVEL=info");
  }
  return Handle<fi_info>(info);
}

Domain::Domain(const Options& options) : Domain(get_info(make_hints(options).get())) {}

Domain::Domain(Handle<fi_info> description)
    : info(std::move(description)),
      fabric(open_fabric(info->fabric_attr)),
      domain(open_with(fi_domain, fabric.get(), info.get())) {}

Handle<fid_av> Domain::open_av(fi_av_attr attr) const { return open_with(fi_av_open, domain.get(), &attr); }

Handle<fid_cq> Domain::open_cq(fi_cq_attr attr) const { return open_with(fi_cq_open, domain.get(), &attr); }

Handle<fid_cntr> Domain::open_counter(fi_wait_obj wait) const {
  fi_cntr_attr attr{.events = FI_CNTR_EVENTS_COMP, .wait_obj = wait};
  return open_with(fi_cntr_open, domain.get(), &attr);
}

Handle<fid_eq> Domain::open_eq(fi_eq_attr attr) const { return open_with(fi_eq_open, fabric.get(), &attr); }

Handle<fid_ep> Domain::open_endpoint() const { return open_with(fi_endpoint, domain.get(), info.get()); }

}  // namespace weft::test
