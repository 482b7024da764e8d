"""Places, and the primitives that the Array API lacks. Only this layer knows the libraries."""
