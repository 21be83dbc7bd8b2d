description: The bulk load as lz4-compressed JSON, counted before compression
headline: produced-bytes
producers: 4
partitions: 16
batches_per_request: 4
records_per_batch: 120
record_bytes: 1024
payload: json
compression: lz4
