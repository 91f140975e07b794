import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.Date;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Timestamp;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;

/** Does what a BI tool does, and prints a line for each step: its name, a tab, and what it found. */
public class JdbcClient {
    public static void main(String[] arguments) throws Exception {
        String url = arguments[0], password = arguments[1], endless = arguments[2];
        step("wrong password", () -> DriverManager.getConnection(url, "analyst", "wrong"));
        try (Connection db = DriverManager.getConnection(url, "analyst", password)) {
            describe(db.getMetaData());
            query(db);
            step("cancel", () -> {
                Statement statement = db.createStatement();
                statement.setQueryTimeout(1);
                return statement.executeQuery(endless);
            });
            step("valid", () -> db.isValid(0) + " " + db.getCatalog() + " " + db.getSchema());
            step("pages", () -> pages(db));
        }
    }

    static void describe(DatabaseMetaData about) {
        step("catalogs", () -> rows(about.getCatalogs(), "TABLE_CAT"));
        step("schemas", () -> rows(about.getSchemas(), "TABLE_SCHEM"));
        step("tables", () -> rows(about.getTables(null, "crm", "%", new String[] {"TABLE", "VIEW"}),
                "TABLE_NAME", "TABLE_TYPE"));
        step("columns", () -> rows(about.getColumns(null, "shop", "users", "%"),
                "COLUMN_NAME", "TYPE_NAME", "DECIMAL_DIGITS", "IS_NULLABLE"));
        step("types of columns", () -> rows(about.getColumns(null, "shop", "things", "%"), "TYPE_NAME"));
        step("primary key", () -> rows(about.getPrimaryKeys(null, "crm", "notes"), "COLUMN_NAME", "KEY_SEQ"));
        step("imported keys", () -> rows(about.getImportedKeys(null, "crm", "notes"), "FK_NAME"));
        step("exported keys", () -> rows(about.getExportedKeys(null, "crm", "notes"), "FK_NAME"));
        step("indexes", () -> rows(about.getIndexInfo(null, "crm", "notes", false, true), "INDEX_NAME", "COLUMN_NAME"));
        step("types", () -> rows(about.getTypeInfo(), "TYPE_NAME", "DATA_TYPE").contains("numeric 2"));
        step("keywords", () -> about.getSQLKeywords().contains("limit"));
        step("procedures", () -> rows(about.getProcedures(null, "shop", "%"), "PROCEDURE_NAME"));
        step("limits", () -> about.getMaxColumnNameLength() + " " + about.getDefaultTransactionIsolation());
    }

    /** From its fifth run, the driver prepares a statement on the server, and then takes values in binary. */
    static void query(Connection db) throws SQLException {
        PreparedStatement things = db.prepareStatement(
                "SELECT * FROM shop.things WHERE id = ? AND word = ? AND price < ?"
                        + " AND day = ? AND instant > ? AND flag = ?");
        things.setInt(1, 1);
        things.setString(2, "na\u00efve");
        things.setBigDecimal(3, new BigDecimal("-0.5"));
        things.setDate(4, Date.valueOf("1999-12-31"));
        things.setTimestamp(5, Timestamp.valueOf("2025-07-01 13:59:59"));
        things.setBoolean(6, true);
        for (int run = 1; run <= 7; run++) {
            step("run " + run, () -> rows(things.executeQuery(),
                    "small", "price", "day", "local", "instant", "token", "tags"));
        }
        step("result types", () -> things.getMetaData().getColumnTypeName(6)
                + " " + things.getMetaData().getColumnTypeName(14));
    }

    /** With a fetch size, in a transaction, the driver takes the rows of a portal some at a time. */
    static String pages(Connection db) throws SQLException {
        db.setReadOnly(true);
        db.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
        db.setAutoCommit(false);
        Statement statement = db.createStatement();
        statement.setFetchSize(700);
        String query = "SELECT value FROM generate_series(1, 20000) ORDER BY 1";
        List<String> rows = rows(statement.executeQuery(query), "value");
        int isolation = db.getTransactionIsolation();
        db.commit();
        return rows.size() + " " + rows.get(rows.size() - 1) + " " + isolation;
    }

    static List<String> rows(ResultSet found, String... columns) throws SQLException {
        List<String> rows = new ArrayList<>();
        while (found.next()) {
            List<String> values = new ArrayList<>();
            for (String column : columns) {
                values.add(String.valueOf(found.getObject(column)));
            }
            rows.add(String.join(" ", values));
        }
        return rows;
    }

    static void step(String name, Callable<Object> work) {
        try {
            System.out.println(name + "\t" + work.call());
        } catch (Exception error) {
            System.out.println(name + "\t" + (error instanceof SQLException refusal ? refusal.getSQLState() : error));
            System.err.println(name + ": " + error);
        }
    }
}
