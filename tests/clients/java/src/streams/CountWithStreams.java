import module java.base;

import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** Kafka Streams, counting each key's records in a state store. Arguments: BROKERS INPUT OUTPUT DIRECTORY */
final class CountWithStreams {
    private static final String STORE = "counts";

    private static final class Counter extends ContextualFixedKeyProcessor<String, String, String> {
        @Override
        public void process(FixedKeyRecord<String, String> record) {
            KeyValueStore<String, Long> counts = context().getStateStore(STORE);
            long count = Objects.requireNonNullElse(counts.get(record.key()), 0L) + 1;
            counts.put(record.key(), count);
            context().forward(record.withValue(record.value() + " " + count));
        }
    }

    void main(String[] args) {
        var text = Serdes.String();
        var builder = new StreamsBuilder();
        builder.addStateStore(Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore(STORE), text, Serdes.Long()));
        builder.stream(args[1], Consumed.with(text, text)).processValues(Counter::new, STORE).to(args[2], Produced.with(text, text));
        var streams = new KafkaStreams(builder.build(), new StreamsConfig(Map.of(
                "bootstrap.servers", args[0],
                "application.id", "count",
                "processing.guarantee", "exactly_once_v2",
                "state.dir", args[3],
                // A successor need not wait for this member's session to end.
                "main.consumer.group.instance.id", "only")));
        streams.setStateListener((now, _) -> {
            if (now == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
    }
}
