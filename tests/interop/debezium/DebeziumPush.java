import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.List;
import java.util.Objects;
import java.util.Properties;
import java.util.stream.Collectors;

/**
 * Runs Debezium's embedded engine with the properties on stdin, and posts each batch of changes to the URL that is its
 * argument. A batch's offsets are stored only once ziplake has it in its log.
 */
public class DebeziumPush {
  private static final HttpClient CLIENT = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

  public static void main(String[] args) throws Exception {
    var properties = new Properties();
    properties.load(System.in);
    DebeziumEngine.create(Json.class)
        .using(properties)
        .using((success, message, error) -> {
          System.err.println(message);
          if (error != null) {
            error.printStackTrace();
          }
          Runtime.getRuntime().halt(success ? 0 : 1);
        })
        .notifying((batch, committer) -> {
          post(URI.create(args[0]), batch);
          for (var change : batch) {
            committer.markProcessed(change);
          }
          committer.markBatchFinished();
        })
        .build()
        .run();
  }

  private static void post(URI url, List<ChangeEvent<String, String>> batch) throws InterruptedException {
    var lines = batch.stream().map(ChangeEvent::value).filter(Objects::nonNull).collect(Collectors.joining("\n"));
    var request = HttpRequest.newBuilder(url).POST(HttpRequest.BodyPublishers.ofString(lines)).build();
    while (!lines.isEmpty()) {
      try {
        var response = CLIENT.send(request, HttpResponse.BodyHandlers.ofString());
        if (response.statusCode() == 200) {
          return;
        } else if (response.statusCode() != 429 && response.statusCode() < 500) {
          throw new IllegalStateException(response.body());
        }
      } catch (IOException unreachable) {
        System.err.println(unreachable);
      }
      Thread.sleep(200);
    }
  }
}
