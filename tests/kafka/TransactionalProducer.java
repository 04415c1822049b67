import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Takes brokers and a topic as arguments. Obeys one command a line, with tabs between words, and answers "done". */
public class TransactionalProducer {
    public static void main(String[] arguments) throws Exception {
        String topic = arguments[1];
        Map<String, Object> config = Map.of(
                "bootstrap.servers", arguments[0],
                "transactional.id", topic,
                "transaction.timeout.ms", 600_000,
                "linger.ms", 0);
        var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            System.out.println("done");
            for (String line; (line = commands.readLine()) != null; ) {
                String[] words = line.split("\t");
                switch (words[0]) {
                    case "begin" -> producer.beginTransaction();
                    case "send" -> producer.send(new ProducerRecord<>(topic, words[1], words[2])).get();
                    case "commit" -> producer.commitTransaction();
                    case "abort" -> producer.abortTransaction();
                    default -> throw new IllegalArgumentException(line);
                }
                System.out.println("done");
            }
        }
    }
}
