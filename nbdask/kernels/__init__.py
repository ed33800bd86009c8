"""Inner loops that numba compiles. They take and return arrays, and release the GIL.

Conventions of this package:

- A `@kernel` fills output arrays that its Python wrapper allocates. Nothing checks its indices.
- A sparse matrix is passed as its CSR arrays: `indptr`, `indices` and `values`.
- Strings are passed in Arrow's layout: string i is `data[offsets[i] : offsets[i + 1]]`.
- A "name" is a feature or class name (a string or an int64), and its "code" is its index among
  the distinct names.
- Many loops append without a branch: they always write at `cursor`, and then add a condition to
  `cursor`, so that the next write overwrites a rejected value.
- A tuple assignment to several array elements loads every value before it stores any. The arrays
  may alias as far as LLVM knows, so separate statements compile to different code.
"""
