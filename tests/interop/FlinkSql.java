import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.Objects;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.table.api.TableEnvironment;

/**
 * Runs Flink SQL on a local cluster. Statements come from stdin as JSON strings, one a line. Each row of
 * a query goes to stdout as a JSON object of texts, and a line {@code null} follows its last. An INSERT runs in
 * the background, and ends the process if it fails.
 */
public class FlinkSql {
  // Flink leaves SET to its SQL client, and fixes the runtime mode when an environment is made.
  private static final Pattern SET = Pattern.compile("SET '(.+)' = '(.+)'");

  public static void main(String[] args) throws Exception {
    var json = new ObjectMapper();
    var settings = new Configuration();
    for (var key : new String[] {"rest.address", "rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
      settings.setString(key, "127.0.0.1");
    }
    settings.setString("parallelism.default", "1");
    settings.setString("restart-strategy.type", "none");
    settings.setString("table.exec.iceberg.infer-source-parallelism", "false");
    var definitions = new ArrayList<String>();
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = input.readLine()) != null; ) {
      var statement = json.readValue(line, String.class);
      var set = SET.matcher(statement);
      if (set.matches()) {
        settings.setString(set.group(1), set.group(2));
      } else if (!statement.startsWith("SELECT") && !statement.startsWith("INSERT")) {
        definitions.add(statement);
      } else {
        var environment = TableEnvironment.create(settings.clone());
        definitions.forEach(environment::executeSql);
        var result = environment.executeSql(statement);
        if (statement.startsWith("INSERT")) {
          result.getJobClient().orElseThrow().getJobExecutionResult().exceptionally(failure -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
            return null;
          });
          continue;
        }
        var names = result.getResolvedSchema().getColumnNames();
        for (var rows = result.collect(); rows.hasNext(); ) {
          var row = rows.next();
          var texts = new LinkedHashMap<String, String>();
          names.forEach(name -> texts.put(name, Objects.toString(row.getField(name), null)));
          System.out.println(json.writeValueAsString(texts));
        }
        System.out.println("null");
      }
    }
    System.exit(0);
  }
}
