// Support code for the launchers that `abc port cuda` generates: host-device transfers, combining
// the replicas of reduction variables, and writing a spec for `abc kernel tune`.
#ifndef ABC_LAUNCH_H
#define ABC_LAUNCH_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __CUDACC__
#define ABC_UNWRAP(...) __VA_ARGS__
#define ABC_LAUNCH(kernel, ...) ABC_UNWRAP kernel<<<__VA_ARGS__>>>
#else
#include "abc_cuda.h"
#endif
#include "abc_kernel.h"

namespace abc {

template <class... Values> void require(bool condition, const char *format, Values... values) {
  if (!condition)
    fputs("abc: ", stderr), fprintf(stderr, format, values...), fputs("\n", stderr), abort();
}

inline void check_cuda(cudaError_t error) {
  require(error == cudaSuccess, "CUDA failed: %s", cudaGetErrorString(error));
}

// A flang array descriptor.
struct Descriptor {
  char *base;
  i64 element_size;
  i32 version;
  u8 rank, type, attribute, extra;
  struct {
    i64 lower, extent, stride;
  } axes[15];
};

inline char *get_base_address(const char *name, const char *descriptor) {
  require(((const Descriptor *)descriptor)->version == 20240719,
          "%s was passed without a descriptor: declare an explicit interface for the launcher",
          name);
  return ((const Descriptor *)descriptor)->base;
}

// Returns the number of bytes from the array's first element to the end of its last.
inline i64 compute_span(const char *name, const char *descriptor) {
  const Descriptor *array = (const Descriptor *)descriptor;
  i64 bytes = get_base_address(name, descriptor) ? array->element_size : 0;
  for (int axis = 0; axis < array->rank && bytes; axis++) {
    const i64 extent = array->axes[axis].extent, stride = array->axes[axis].stride;
    require(stride >= 0 || extent < 2, "cannot transfer %s: it has a negative stride", name);
    bytes = extent > 0 ? bytes + (extent - 1) * stride : 0;
  }
  return bytes;
}

// The launcher frees the table explicitly, since a destructor would need the C++ runtime.
inline char *allocate_owner_table(i64 bytes) {
  char *memory = (char *)calloc(bytes, 1);
  return require(memory, "cannot allocate %lld bytes for the data race check", bytes), memory;
}

struct Buffer {
  const char *name, *numpy_type;
  char *host;
  i64 bytes;
  bool is_written;
  // For a reduction: combines `source` into `destination`, or fills `destination` with the identity
  // if `source` is null.
  void (*combine)(char *destination, const char *source, i64 bytes);
  char *device;
  // The distance between replicas, padded so that they share no cache line.
  i64 replica_stride;
};

// Skips elements that still hold the identity: they may be other components, of other types.
template <class Operator, class T>
void combine_replicas(char *destination, const char *source, i64 bytes) {
  const T identity_value = Operator::template identity<T>();
  for (i64 offset = 0; offset + (i64)sizeof(T) <= bytes; offset += sizeof(T))
    if (!source)
      AT(T, destination + offset) = identity_value;
    else if (memcmp(source + offset, &identity_value, sizeof(T)))
      AT(T, destination + offset) =
          Operator::combine(AT(T, destination + offset), AT(T, source + offset));
}

struct Launch {
  const char *name;
  i64 first, last;
  // Terminated by a buffer whose name is null.
  Buffer *buffers;
  i32 replica_count;

  void copy_to_device(bool is_first_launch) {
    i64 reduction_bytes = 0;
    for (Buffer *buffer = buffers; buffer->name; buffer++) {
      buffer->bytes = buffer->host ? buffer->bytes : 0;
      buffer->replica_stride = (buffer->bytes / 256 + 1) * 256;
      reduction_bytes += buffer->combine ? buffer->replica_stride : 0;
      for (Buffer *other = buffers; other != buffer; other++)
        require(!(buffer->is_written || other->is_written) || !buffer->bytes || !other->bytes ||
                    buffer->host >= other->host + other->bytes ||
                    other->host >= buffer->host + buffer->bytes,
                "%s and %s overlap in memory, so the items may depend on each other", buffer->name,
                other->name);
    }
    replica_count = reduction_bytes > (4 << 20) ? 1 : 64;
    if (is_first_launch && getenv("ABC_PORT_SPEC"))
      write_spec(getenv("ABC_PORT_SPEC"));
#ifdef ABC_ON_THREADS
    replica_count = abc_cuda::workers();
#endif
    for (Buffer *buffer = buffers; buffer->name; buffer++) {
      check_cuda(cudaMalloc(&buffer->device,
                            buffer->replica_stride * (buffer->combine ? replica_count : 1)));
      char *contents = buffer->combine ? create_replicas(buffer) : buffer->host;
      const i64 bytes = buffer->combine ? buffer->replica_stride * replica_count : buffer->bytes;
      check_cuda(cudaMemcpy(buffer->device, contents, bytes, cudaMemcpyHostToDevice));
      free(buffer->combine ? contents : nullptr);
    }
  }

  unsigned compute_grid_size(i64 block_size) const {
    require((last - first) / block_size < 0x7fffffff, "%s has too many items for one launch", name);
    return (last - first) / block_size + 1;
  }

  void copy_to_host() {
    check_cuda(cudaGetLastError());
    check_cuda(cudaDeviceSynchronize());
    for (Buffer *buffer = buffers; buffer->name; buffer++) {
      if (buffer->is_written)
        check_cuda(cudaMemcpy(buffer->host, buffer->device, buffer->bytes, cudaMemcpyDeviceToHost));
      if (buffer->combine) {
        char *replicas = allocate_host(buffer->replica_stride * replica_count);
        check_cuda(cudaMemcpy(replicas, buffer->device, buffer->replica_stride * replica_count,
                              cudaMemcpyDeviceToHost));
        for (i32 replica = 1; replica < replica_count; replica++)
          buffer->combine(buffer->host, replicas + replica * buffer->replica_stride, buffer->bytes);
        free(replicas);
      }
      check_cuda(cudaFree(buffer->device));
    }
  }

  char *allocate_host(i64 bytes) const {
    char *memory = (char *)malloc(bytes);
    return require(memory, "cannot allocate the reduction buffers of %s", name), memory;
  }

  // Returns a reduction's initial replicas: first the host's values, then the identity.
  char *create_replicas(const Buffer *reduction) const {
    char *replicas = allocate_host(reduction->replica_stride * replica_count);
    reduction->combine(replicas, nullptr, reduction->replica_stride * replica_count);
    return (char *)memcpy(replicas, reduction->host, reduction->bytes);
  }

  // Writes a spec for `abc kernel tune`, with this launch's data as its arguments.
  void write_spec(const char *directory) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.toml", directory, name);
    char prefix[256], actual_prefix[sizeof prefix];
    const size_t length =
        snprintf(prefix, sizeof prefix, "version = 1\nsource = \"%s_kernel.cuh\"\n", name);
    if (FILE *existing = fopen(path, "r")) {
      require(fread(actual_prefix, 1, length, existing) == length &&
                  !memcmp(actual_prefix, prefix, length),
              "%s exists and was not generated by abc: set ABC_PORT_SPEC to another directory",
              path);
      fclose(existing);
    }
    FILE *spec = fopen(path, "w");
    require(spec, "cannot write %s", path);
    fprintf(spec,
            "%skernel = \"%s_kernel\"\n"
            "options = [\"--fmad=false\"]\nparameters.BLOCK = [128, 32, 64, 256, 512, 1024]\n"
            "launch = { threads = [%lld], block = [\"BLOCK\"] }\nreference.kernel = \"%s_kernel\"\n"
            "arguments = [\n",
            prefix, name, last - first + 1, name);
    const char *scalar_format = "  { name = \"%s\", type = \"%s\", value = %lld },\n";
    fprintf(spec, scalar_format, "first", "int64", first);
    fprintf(spec, scalar_format, "last", "int64", last);
    fprintf(spec, scalar_format, "replica_count", "int32", (i64)replica_count);
    for (Buffer *buffer = buffers; buffer->name; buffer++) {
      snprintf(path, sizeof path, "%s/%s.%d.npy", directory, name, int(buffer - buffers));
      write_npy(path, buffer);
      fprintf(spec, "  { name = \"%s\", file = \"%s.%d.npy\", output = %s },\n", buffer->name, name,
              int(buffer - buffers), buffer->is_written ? "true" : "false");
      if (buffer->combine)
        fprintf(spec, scalar_format, "stride", "int64", buffer->replica_stride);
    }
    require(fputs("]\n", spec) >= 0 && fclose(spec) == 0, "cannot write a spec in %s", directory);
  }

  void write_npy(const char *path, const Buffer *buffer) const {
    const char zeros[8] = {}, *contents = buffer->combine ? create_replicas(buffer)
                                          : buffer->bytes ? buffer->host
                                                          : zeros;
    const i64 bytes = buffer->combine ? buffer->replica_stride * replica_count
                      : buffer->bytes ? buffer->bytes
                                      : sizeof zeros;
    char header[118];
    snprintf(header, sizeof header, "{'descr': '<%s', 'fortran_order': False, 'shape': (%lld,)}",
             buffer->numpy_type, bytes / atoi(buffer->numpy_type + 1));
    FILE *file = fopen(path, "wb");
    require(file && fprintf(file, "\x93NUMPY%c%c%c%c%-117s\n", 1, 0, 118, 0, header) > 0 &&
                (i64)fwrite(contents, 1, bytes, file) == bytes && fclose(file) == 0,
            "cannot write %s", path);
    free(buffer->combine ? (char *)contents : nullptr);
  }
};

} // namespace abc

#endif
