import module java.base;

import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Takes a broker's address and then TOPIC=CODEC pairs. Produces the key:value lines of standard
 * input to each topic, reads them back, and prints "topic partition offset key:value" for each.
 */
void main(String[] args) throws Exception {
    var lines = new String(System.in.readAllBytes(), StandardCharsets.UTF_8).lines().toList();
    for (var run : List.of(args).subList(1, args.length)) {
        var topicAndCodec = run.split("=");
        produce(args[0], topicAndCodec[0], topicAndCodec[1], lines);
        consume(args[0], topicAndCodec[0]);
    }
}

void produce(String broker, String topic, String codec, List<String> lines) throws Exception {
    var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", broker));
    if (!codec.equals("default")) {
        settings.put("compression.type", codec);
    }
    try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
        var results = new ArrayList<Future<RecordMetadata>>();
        for (var line : lines) {
            var keyAndValue = line.split(":", 2);
            results.add(producer.send(new ProducerRecord<>(topic, keyAndValue[0], keyAndValue[1])));
        }
        for (var result : results) {
            result.get();
        }
    }
}

void consume(String broker, String topic) {
    Map<String, Object> settings = Map.of("bootstrap.servers", broker);
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
        var partitions = consumer.partitionsFor(topic).stream()
                .map(info -> new TopicPartition(topic, info.partition()))
                .toList();
        consumer.assign(partitions);
        consumer.seekToBeginning(partitions);
        var ends = consumer.endOffsets(partitions);
        while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
            for (var record : consumer.poll(Duration.ofSeconds(1))) {
                IO.println("%s %d %d %s:%s".formatted(topic, record.partition(), record.offset(), record.key(), record.value()));
            }
        }
    }
}
