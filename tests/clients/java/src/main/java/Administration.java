import module java.base;

import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.Config;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.common.acl.AclBindingFilter;
import org.apache.kafka.common.config.ConfigResource;

/** The admin requests of the README, and those that describe the cluster, which only this client has. */
record Administration(Admin admin) {
    private static final int NODE = 1;

    void serve(String verb, List<String> args) throws Exception {
        switch (verb) {
            case "create" -> {
                var topic = new NewTopic(args.get(0), Integer.parseInt(args.get(1)), Short.parseShort(args.get(2)));
                admin.createTopics(List.of(topic.configs(Map.of(args.get(3), args.get(4))))).all().get();
            }
            case "grow" -> admin.createPartitions(Map.of(args.get(0), NewPartitions.increaseTo(Integer.parseInt(args.get(1))))).all().get();
            case "set" -> {
                var change = new AlterConfigOp(new ConfigEntry(args.get(1), args.get(2)), AlterConfigOp.OpType.SET);
                admin.incrementalAlterConfigs(Map.of(topic(args.get(0)), List.of(change))).all().get();
            }
            case "delete" -> admin.deleteTopics(args).all().get();
            case "get" -> IO.println(settings(topic(args.get(0))).get(args.get(1)).value());
            case "partitions" -> IO.println(admin.describeTopics(args).allTopicNames().get().get(args.get(0)).partitions().size());
            case "topics" -> admin.listTopics().names().get().forEach(IO::println);
            case "groups" -> listConsumerGroups();
            case "groups-of-any-type" -> {
                for (var group : admin.listGroups().all().get()) {
                    IO.println(group.groupId() + " " + group.type().orElseThrow() + " " + group.groupState().orElseThrow());
                }
            }
            case "cluster" -> {
                var cluster = admin.describeCluster();
                var nodes = cluster.nodes().get().stream().map(node -> node.id() + "@" + node.host() + ":" + node.port()).sorted().toList();
                IO.println(cluster.clusterId().get() + " controller " + cluster.controller().get().id() + " nodes " + nodes);
            }
            case "log-dirs" -> {
                for (var dir : admin.describeLogDirs(List.of(NODE)).allDescriptions().get().get(NODE).values()) {
                    dir.replicaInfos().forEach((partition, replica) -> IO.println(partition + " " + replica.size()));
                }
            }
            case "broker-settings" -> {
                for (var entry : settings(new ConfigResource(ConfigResource.Type.BROKER, String.valueOf(NODE))).entries()) {
                    IO.println(entry.name() + "=" + entry.value() + " " + entry.source());
                }
            }
            case "acls" -> admin.describeAcls(AclBindingFilter.ANY).values().get().forEach(IO::println);
            default -> throw new IllegalArgumentException("unknown request " + verb);
        }
    }

    @SuppressWarnings({"deprecation", "removal"}) // The 3.x client has no listGroups.
    private void listConsumerGroups() throws Exception {
        admin.listConsumerGroups().all().get().forEach(group -> IO.println(group.groupId()));
    }

    private Config settings(ConfigResource resource) throws Exception {
        return admin.describeConfigs(List.of(resource)).all().get().get(resource);
    }

    private static ConfigResource topic(String name) {
        return new ConfigResource(ConfigResource.Type.TOPIC, name);
    }
}
