description: 16 producers each commit one 256 B record to each of the same 4 partitions
headline: transactions
producers: 16
partitions: 4
produces_per_transaction: 1
batches_per_request: 4
record_bytes: 256
consumers: 1
