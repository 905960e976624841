import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileOutputStream;
import java.io.FileReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.Properties;

/**
 * Runs Debezium's embedded engine, and appends the value of each of its records to a file, one a line.
 *
 * <p>Usage: Capture PROPERTIES FILE
 */
public class Capture {
    public static void main(String[] args) throws IOException {
        Properties properties = new Properties();
        try (FileReader reader = new FileReader(args[0])) {
            properties.load(reader);
        }
        FileOutputStream out = new FileOutputStream(args[1], true);
        DebeziumEngine<ChangeEvent<String, String>> engine = DebeziumEngine.create(Json.class)
                .using(properties)
                .notifying((events, committer) -> {
                    for (ChangeEvent<String, String> event : events) {
                        write(out, event);
                        committer.markProcessed(event);
                    }
                    committer.markBatchFinished();
                })
                .using((success, message, error) -> finish(success, message, error))
                .build();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> close(engine)));
        engine.run();
    }

    // Closing the engine saves its position in the log.
    private static void close(DebeziumEngine<?> engine) {
        try {
            engine.close();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static void write(FileOutputStream out, ChangeEvent<String, String> event) {
        try {
            // A tombstone's value is written as null.
            out.write((event.value() + "\n").getBytes(StandardCharsets.UTF_8));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static void finish(boolean success, String message, Throwable error) {
        if (!success) {
            System.err.println(message + ": " + error);
            Runtime.getRuntime().halt(1);
        }
    }
}
