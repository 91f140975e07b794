import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.io.FileReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;
import org.apache.kafka.connect.data.Struct;

/**
 * Runs Debezium's embedded engine with a properties file, until it has given a number of changes. They are counted and
 * thrown away, without being serialized. Prints the seconds from the first batch to the last, and the count of each op.
 */
public class DebeziumDrain {
  private static final Map<String, Long> OPS = new TreeMap<>();
  private static long taken;
  private static long began;

  public static void main(String[] args) throws Exception {
    var properties = new Properties();
    try (var file = new FileReader(args[0], StandardCharsets.UTF_8)) {
      properties.load(file);
    }
    long wanted = Long.parseLong(args[1]);
    DebeziumEngine.create(Connect.class)
        .using(properties)
        .using((success, message, error) -> {
          System.err.println(message);
          Runtime.getRuntime().halt(1);
        })
        .notifying((batch, committer) -> {
          if (taken == 0) {
            began = System.nanoTime();
          }
          for (var change : batch) {
            OPS.merge(((Struct) change.value().value()).getString("op"), 1L, Long::sum);
            committer.markProcessed(change);
          }
          committer.markBatchFinished();
          taken += batch.size();
          if (taken >= wanted) {
            System.out.println((System.nanoTime() - began) / 1e9);
            OPS.forEach((op, count) -> System.out.println(op + " " + count));
            Runtime.getRuntime().halt(0);
          }
        })
        .build()
        .run();
  }
}
