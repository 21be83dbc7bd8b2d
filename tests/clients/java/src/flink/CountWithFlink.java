import module java.base;

import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/** Flink SQL on a mini-cluster, counting each key's records. Arguments: BROKERS INPUT OUTPUT DIRECTORY */
final class CountWithFlink {
    private static final String TABLE = """
            CREATE TABLE %s (k STRING, v STRING, arrival AS PROCTIME()) WITH (
              'connector' = 'kafka', 'properties.bootstrap.servers' = '%s', 'topic' = '%s',
              'key.format' = 'raw', 'key.fields' = 'k', 'value.format' = 'raw', 'value.fields-include' = 'EXCEPT_KEY', %s)""";

    void main(String[] args) throws Exception {
        var checkpoints = Files.createDirectories(Path.of(args[3], "checkpoints"));
        var settings = Configuration.fromMap(Map.of(
                "parallelism.default", "2",
                "jobmanager.bind-host", "localhost",
                "rest.bind-address", "localhost",
                "execution.checkpointing.interval", "500 ms",
                "execution.checkpointing.dir", checkpoints.toUri().toString(),
                "execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION",
                "restart-strategy.type", "fixed-delay",
                "restart-strategy.fixed-delay.attempts", "10"));
        latest(checkpoints).ifPresent(path -> settings.setString("execution.state-recovery.path", path.toUri().toString()));

        var tables = TableEnvironment.create(settings);
        tables.executeSql(TABLE.formatted("source", args[0], args[1], """
                'scan.startup.mode' = 'earliest-offset', 'properties.group.id' = 'count',
                'properties.isolation.level' = 'read_committed'"""));
        // Flink's default time-out of an hour is more than brokers allow by default.
        tables.executeSql(TABLE.formatted("sink", args[0], args[2], """
                'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = 'count',
                'properties.transaction.timeout.ms' = '900000'"""));
        tables.executeSql("""
                INSERT INTO sink
                SELECT k, v || ' ' || CAST(COUNT(*) OVER (PARTITION BY k ORDER BY arrival ROWS UNBOUNDED PRECEDING) AS STRING)
                FROM source""").await();
    }

    /** Finds the last complete checkpoint of an earlier run. */
    private static Optional<Path> latest(Path checkpoints) throws IOException {
        try (var files = Files.walk(checkpoints)) {
            return files.filter(file -> file.endsWith("_metadata"))
                    .map(Path::getParent)
                    .max(Comparator.comparingLong(dir -> Long.parseLong(dir.getFileName().toString().substring("chk-".length()))));
        }
    }
}
