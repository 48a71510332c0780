"""The OpenCL target: graphs as kernels in OpenCL C, and a host plan that launches them."""
