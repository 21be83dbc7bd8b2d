description: 8 producers send 16 KB batches, the Java client's default, to 16 partitions
headline: produced-bytes
producers: 8
partitions: 16
batches_per_request: 4
records_per_batch: 15
record_bytes: 1024
