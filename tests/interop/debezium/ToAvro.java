import io.apicurio.registry.utils.converter.avro.AvroData;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.Map;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.connect.json.JsonConverter;

/**
 * Reads a line of Kafka Connect's JSON at a time, and writes what Apicurio's converter makes of the same data: its Avro
 * schema, a tab, and its bytes in hex.
 */
public class ToAvro {
  public static void main(String[] args) throws Exception {
    var json = new JsonConverter();
    json.configure(Map.of(), false);
    var avro = new AvroData(100);
    var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (var line = lines.readLine(); line != null; line = lines.readLine()) {
      var data = json.toConnectData("", line.getBytes(StandardCharsets.UTF_8));
      var schema = avro.fromConnectSchema(data.schema());
      var bytes = new ByteArrayOutputStream();
      var encoder = EncoderFactory.get().directBinaryEncoder(bytes, null);
      new GenericDatumWriter<>(schema).write(avro.fromConnectData(data.schema(), data.value()), encoder);
      System.out.println(schema + "\t" + HexFormat.of().formatHex(bytes.toByteArray()));
    }
  }
}
