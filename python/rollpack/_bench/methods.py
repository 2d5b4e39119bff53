"""What the transfer benchmark's methods are called."""

# By the keys of its JSON.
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

# Each one's key, title and methods.
SECTIONS = (
    ("uploads", "A finished batch", UPLOADS),
    ("from_store", "Random rows of a store", FROM_STORE),
    ("replies", "A policy's reply", REPLIES),
)
