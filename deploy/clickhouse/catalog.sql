SET allow_database_iceberg = 1;
CREATE DATABASE ziplake ENGINE = DataLakeCatalog('http://127.0.0.1:8181/iceberg')
SETTINGS catalog_type = 'rest', warehouse = 'ziplake', vended_credentials = false;
