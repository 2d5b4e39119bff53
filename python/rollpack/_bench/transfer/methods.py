"""What the transfer benchmark's methods are called."""

# The label of each method, by its key in the benchmark's JSON.
UPLOADS = {
    "per_field_pageable": "per field, pageable",
    "per_field_pinned": "per field, pinned",
    "stream_per_field": "a stream per field",
    "batch_call": "cudaMemcpyBatchAsync",
    "packed_afterwards": "packed afterwards",
    "born_packed": "born packed",
    "packed_bits": "packed with bits",
    "sparse_indices": "sparse indices",
}
FROM_STORE = {
    "per_field": "per field",
    "staged": "packed, staged",
    "mapped": "packed, mapped",
    "resident": "packed, resident",
}
REPLIES = {"three_blocking": "three blocking", "one_packed": "one packed"}

# Each section's JSON key, title and methods.
SECTIONS = (
    ("uploads", "A finished batch", UPLOADS),
    ("from_store", "Random rows of a store", FROM_STORE),
    ("replies", "A policy's reply", REPLIES),
)
