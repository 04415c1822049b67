import com.google.protobuf.DynamicMessage;
import com.google.protobuf.util.JsonFormat;
import io.apicurio.registry.utils.protobuf.schema.FileDescriptorUtils;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.Optional;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;

/** Reads lines of format, schema id, schema and JSON, with tabs between.
 * Prints each as a framed message and, for Protobuf, its file's descriptor, in Base64. */
public class Encoder {
    public static void main(String[] arguments) throws Exception {
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = lines.readLine()) != null; ) {
            String[] words = line.split("\t");
            var out = new ByteArrayOutputStream();
            out.write(ByteBuffer.allocate(5).put((byte) 0).putInt(Integer.parseInt(words[1])).array());
            byte[] descriptor = {};
            if (words[0].equals("AVRO")) {
                var schema = new Schema.Parser().parse(words[2]);
                Object record = new GenericDatumReader<>(schema).read(null, DecoderFactory.get().jsonDecoder(schema, words[3]));
                new GenericDatumWriter<>(schema).write(record, EncoderFactory.get().directBinaryEncoder(out, null));
            } else {
                var file = FileDescriptorUtils.protoFileToFileDescriptor(words[2], "shop.proto", Optional.empty());
                var types = file.getMessageTypes();
                descriptor = file.toProto().toByteArray();
                var message = DynamicMessage.newBuilder(types.get(types.size() - 1));
                JsonFormat.parser().merge(words[3], message);
                // The path to the file's last message type: its length and its one index, both in zigzag form.
                out.write(new byte[] {2, (byte) (2 * (types.size() - 1))});
                message.build().writeTo(out);
            }
            var base64 = Base64.getEncoder();
            System.out.println(base64.encodeToString(out.toByteArray()) + "," + base64.encodeToString(descriptor));
        }
    }
}
