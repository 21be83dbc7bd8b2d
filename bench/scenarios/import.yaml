description: One producer writes batches of 16 KiB to one partition, and waits for each
headline: produced-bytes
in_flight: 1
records_per_batch: 16
record_bytes: 1024
