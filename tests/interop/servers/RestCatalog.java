import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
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
    var settings = Map.of("type", "jdbc", "uri", "jdbc:sqlite:" + args[1], "clients", "1", "warehouse", args[2]);
    var adapter = new RESTCatalogAdapter(CatalogUtil.buildIcebergCatalog("outside", settings, files));
    var routes = new ServletContextHandler();
    routes.addServlet(new ServletHolder(new RESTCatalogServlet(adapter)), "/*");
    var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])));
    server.setHandler(routes);
    server.start();
    server.join();
  }
}
