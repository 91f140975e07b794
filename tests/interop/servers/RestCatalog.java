import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.hadoop.HadoopFileIO;
import org.apache.iceberg.inmemory.InMemoryFileIO;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

/** Serves Iceberg's own REST catalog on loopback. Arguments: a port, a SQLite file, and the folder for new tables. */
class RestCatalog {
  public static void main(String[] args) throws Exception {
    var files = new Configuration();
    // Without checksum files beside the real ones.
    files.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem");
    var catalog = new JdbcCatalog(settings -> new Files(new HadoopFileIO(files), new InMemoryFileIO()), null, true);
    catalog.initialize("outside", Map.of("uri", "jdbc:sqlite:" + args[1], "clients", "1", "warehouse", args[2]));
    var adapter = new RESTCatalogAdapter(catalog);
    var routes = new ServletContextHandler();
    routes.addServlet(new ServletHolder(new RESTCatalogServlet(adapter)), "/*");
    var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])));
    server.setHandler(routes);
    server.start();
    server.join();
  }

  /** Keeps the metadata of tables in S3 in memory, which spares the tests AWS's SDK. */
  record Files(FileIO local, FileIO memory) implements FileIO {
    FileIO of(String path) {
      return path.startsWith("s3://") ? memory : local;
    }

    public InputFile newInputFile(String path) {
      return of(path).newInputFile(path);
    }

    public OutputFile newOutputFile(String path) {
      return of(path).newOutputFile(path);
    }

    public void deleteFile(String path) {
      of(path).deleteFile(path);
    }

    public Map<String, String> properties() {
      return Map.of();
    }
  }
}
