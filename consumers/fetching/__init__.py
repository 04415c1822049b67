"""Getting messages from Kafka, each batch starting exactly at the stored offsets."""
