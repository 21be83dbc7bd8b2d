import module java.base;

import org.apache.spark.sql.SparkSession;

/** Spark Structured Streaming in local mode, copying to files. Arguments: BROKERS INPUT OUTPUT DIRECTORY */
final class CopyWithSpark {
    void main(String[] args) throws Exception {
        var spark = SparkSession.builder()
                .master("local[2]")
                .config("spark.ui.enabled", false)
                .config("spark.log.level", "WARN")
                .getOrCreate();
        spark.readStream()
                .format("kafka")
                .option("kafka.bootstrap.servers", args[0])
                .option("kafka.isolation.level", "read_committed")
                .option("subscribe", args[1])
                .option("startingOffsets", "earliest")
                .load()
                .selectExpr("concat(string(key), ':', string(value))")
                .writeStream()
                .format("text")
                .option("checkpointLocation", Path.of(args[3], "checkpoints").toString())
                .start(Path.of(args[3], args[2]).toString())
                .awaitTermination();
    }
}
