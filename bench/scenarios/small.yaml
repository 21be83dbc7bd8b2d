description: 64 producers send one 100 B record a request
headline: produced-requests
producers: 64
partitions: 16
batches_per_request: 1
records_per_batch: 1
record_bytes: 100
