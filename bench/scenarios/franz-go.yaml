description: One franz-go producer with its default settings writes to 16 partitions
headline: produced-bytes
producers: 1
partitions: 16
record_bytes: 1024
client: franz-go
