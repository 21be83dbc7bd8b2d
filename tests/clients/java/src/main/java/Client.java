import module java.base;

import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Utils;

/** The Java client behind the requests of the README. Arguments: BROKER [CONSUMER-SETTING=VALUE]... */
final class Client {
    private final BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    private final Map<String, Object> common = new HashMap<>();
    private final Map<String, Object> consumerSettings = new HashMap<>(
            Map.of("auto.offset.reset", "earliest", "auto.commit.interval.ms", 100, "fetch.max.wait.ms", 100));

    void main(String[] args) throws IOException {
        common.put("bootstrap.servers", args[0]);
        if (System.getenv("CLIENT_SECURITY") instanceof String file) {
            common.putAll(Utils.propsToMap(Utils.loadProps(file)));
        }
        for (var setting : List.of(args).subList(1, args.length)) {
            var nameAndValue = setting.split("=", 2);
            consumerSettings.put(nameAndValue[0], nameAndValue[1]);
        }
        for (String line; (line = requests.readLine()) != null; ) {
            var words = List.of(line.split(" "));
            try {
                serve(words.getFirst(), words.subList(1, words.size()));
                IO.println("ok");
            } catch (Exception e) {
                e.printStackTrace();
                IO.println("error " + e.toString().replace('\n', ' '));
            }
        }
    }

    private void serve(String verb, List<String> args) throws Exception {
        switch (verb) {
            case "produce" -> produce(args.get(0), args.get(1), Path.of(args.get(2)));
            case "transact" -> transact(args.getFirst(), args.subList(1, args.size()));
            case "consume" -> consume(args.getFirst(), args.subList(1, args.size()));
            default -> {
                try (var admin = Admin.create(common)) {
                    new Administration(admin).serve(verb, args);
                }
            }
        }
    }

    private void produce(String topic, String codec, Path file) throws Exception {
        var settings = new HashMap<>(common);
        if (!codec.equals("default")) {
            settings.put("compression.type", codec);
        }
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            send(producer, topic, file);
        }
    }

    private void transact(String topic, List<String> files) throws Exception {
        var settings = new HashMap<>(common);
        settings.put("transactional.id", topic);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            for (int i = 0; i < files.size(); i++) {
                producer.beginTransaction();
                send(producer, topic, Path.of(files.get(i)));
                if (i % 2 == 0) {
                    producer.commitTransaction();
                } else {
                    producer.abortTransaction();
                }
            }
        }
    }

    private static void send(KafkaProducer<String, String> producer, String topic, Path file) throws Exception {
        var results = new ArrayList<Future<RecordMetadata>>();
        for (var line : Files.readAllLines(file)) {
            var keyAndValue = line.split(":", 2);
            results.add(producer.send(new ProducerRecord<>(topic, keyAndValue[0], keyAndValue[1])));
        }
        for (var result : results) {
            result.get();
        }
    }

    private void consume(String group, List<String> topics) {
        var settings = new HashMap<>(common);
        settings.putAll(consumerSettings);
        settings.put("group.id", group);
        var endOfInput = new FutureTask<>(requests::readLine);
        Thread.ofPlatform().daemon().start(endOfInput);
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(topics);
            while (!endOfInput.isDone()) {
                for (var r : consumer.poll(Duration.ofMillis(100))) {
                    IO.println(r.topic() + " " + r.partition() + " " + r.offset() + " " + r.key() + ":" + r.value());
                }
            }
        }
    }
}
