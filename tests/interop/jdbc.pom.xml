<?xml version="1.0" encoding="UTF-8"?>
<!-- PostgreSQL's JDBC driver, as BI tools have it. `mvn validate` copies it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>ziplake</groupId>
  <artifactId>interop-jdbc</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <jars>${project.basedir}/../../target/jars</jars>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.postgresql</groupId>
      <artifactId>postgresql</artifactId>
      <version>42.7.13</version>
    </dependency>
  </dependencies>

  <build>
    <directory>${jars}/maven</directory>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <executions>
          <execution>
            <phase>validate</phase>
            <goals><goal>copy-dependencies</goal></goals>
            <configuration>
              <outputDirectory>${jars}/jdbc</outputDirectory>
              <stripVersion>true</stripVersion>
              <overWriteReleases>true</overWriteReleases>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
