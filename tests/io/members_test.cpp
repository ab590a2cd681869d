// Files with members that Weft has no type for, with fields, with 8-bit floats, and in shards.
#include "io/samples.hpp"

namespace weft::test {
namespace {

using testing::ElementsAre;

class Members : public InAFolder {
 protected:
  std::filesystem::path index_of(const std::string& weight_map) {
    return folder.write("model.safetensors.index.json",
                        R"({"metadata": {"total_size": 8}, "weight_map": )" + weight_map + "}");
  }
};

TEST_F(Members, ThatAreNoNumbersAreLeftOutAndNamedWhenAskedFor) {
  NEEDS_LIBZIP();
  const Tree tree = load_tree(sample("mixed.npz"));
  EXPECT_THAT(tree.names(), ElementsAre("again", "e5m2", "table.id", "x"));
  EXPECT_THAT(tree.at("x"), HasElements(1, 2));
  EXPECT_THAT(tree.at("again"), IsIdenticalTo(counting({2, 3}, bf16)));
  EXPECT_THAT(tree.at("e5m2"), HasElements(0.5, -3, INFINITY));
  EXPECT_THAT(tree.at("table.id"), HasElements(7, 8));
  for (const auto& [name, type] : std::map<std::string, std::string>{{"labels", "<U3"},
                                                                     {"when", "<M8[D]"},
                                                                     {"note", "pickled"},
                                                                     {"table.name", "|S2"},
                                                                     {"about.json", "not in npy format"}}) {
    EXPECT_THAT([&] { return tree.to(cpu()).at(name); }, ThrowsWith<IndexError>(name, type));
    EXPECT_THAT([&] { return load_members(sample("mixed.npz"), {"x", name}); }, ThrowsWith<FileError>(name, type));
  }
}

TEST_F(Members, CanBeListedAndChosen) {
  NEEDS_LIBZIP();
  reset_stats();
  const std::vector<FileMember> all = list_members(sample("mixed.npz"));
  EXPECT_EQ(stats().bytes_to_device, 0);
  ASSERT_EQ(all.size(), 9);
  EXPECT_THAT(all[3], testing::FieldsAre("labels", Shape{2}, std::nullopt, "<U3"));
  EXPECT_THAT(all[8], testing::FieldsAre("x", Shape{2}, f32, "<f4"));
  EXPECT_THAT(load_members(sample("mixed.npz"), {"table.id", "x"}).names(), ElementsAre("table.id", "x"));
  EXPECT_THAT(load_members(sample("torch.safetensors"), {"rank0", "i8"}).at("rank0"), HasElements(7));
  EXPECT_THAT([] { return load_members(sample("mixed.npz"), {"y"}); }, ThrowsWith<FileError>("no member \"y\""));
}

TEST_F(Members, AStructuredArrayGivesItsFields) {
  const Tree tree = load_tree(sample("fields.npy"));
  EXPECT_THAT(tree.names(), ElementsAre("größe's", "inner.flag", "inner.point", "last"));
  EXPECT_THAT(tree.at("größe's"), IsIdenticalTo(counting({2, 3}, u8)));
  EXPECT_THAT(tree.at("inner.point"), IsIdenticalTo(counting({2, 3, 2, 3}, f64)));
  EXPECT_THAT(tree.at("last"), IsIdenticalTo(counting({2, 3}, f32)));
  EXPECT_THAT([&] { return tree.at("inner.text"); }, ThrowsWith<IndexError>("<U2"));
  const auto fields = [&](const std::string& type, const std::string& data) {
    return load_tree(folder.write("x.npy", npy_of(type, "(1,)", data)));
  };
  EXPECT_THAT([&] { return fields("[('a', '<f4'), ('b', '|O')]", "\x80\4"); }, ThrowsWith<FileError>("pickled"));
  EXPECT_THAT([&] { return fields("[('a', '<f4', (1000000000,))]", "abcd"); }, ThrowsWith<FileError>("cut short"));
  EXPECT_THAT([&] { return fields("[('a', '|u1'), ('a', '|u1')]", "ab"); }, ThrowsWith<FileError>("twice"));
}

TEST_F(Members, EveryEightBitFloatIsWidenedAsPyTorchDoes) {
  const Tree tree = load_tree(sample("float8.safetensors"));
  for (const std::string name : {"e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"}) {
    EXPECT_EQ(tree.at(name).dtype(), f32);
    EXPECT_THAT(tree.at(name), HasElements(tree.at(name + ".wide").to_vector<double>())) << name;
  }
  const std::string header =
      R"({"a":{"dtype":"F4","shape":[4],"data_offsets":[0,2]},)" + tensor("b", "[1]", "[2,3]") + "}";
  const Tree beside = load_tree(folder.write("x.safetensors", safetensors(header, "ab\7")));
  EXPECT_THAT(beside.at("b"), HasElements(7));
  EXPECT_THAT([&] { return beside.at("a"); }, ThrowsWith<IndexError>("F4"));
}

TEST_F(Members, ShardsAreReadThroughTheirIndex) {
  save(folder / "1.safetensors", Tree{{"a", ones({1})}});
  save(folder / "blob.safetensors", Tree{{"b", full({1}, 2)}, {"stale", ones({1})}});
  std::filesystem::create_symlink("blob.safetensors", folder / "2.safetensors");
  const auto index = index_of(R"({"a": "1.safetensors", "b": "./2.safetensors"})");
  EXPECT_THAT(load_tree(index).names(), ElementsAre("a", "b"));
  EXPECT_THAT(load_metadata(index), ElementsAre(testing::Pair("total_size", "8")));
  EXPECT_THAT(load_tree(folder.write("windows.json", "\xEF\xBB\xBF\r\n" + read_file(index))).at("b"), HasElements(2));
  std::filesystem::remove(folder / "1.safetensors");
  EXPECT_THAT(load_members(index, {"b"}).at("b"), HasElements(2));
  EXPECT_THAT([&] { return load_tree(index); }, ThrowsWith<FileError>("shard \"1.safetensors\"", "cannot open"));
}

TEST_F(Members, ABadIndexIsRefusedWithTheCause) {
  save(folder / "1.safetensors", Tree{{"a", ones({1})}});
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"a": "../1.safetensors"})", "not inside"},
      {R"({"a": "x/../../1.safetensors"})", "not inside"},
      {cat(R"({"a": ")", (folder / "1.safetensors").string(), "\"}"), "not inside"},
      {R"({"b": "1.safetensors"})", "lacks \"b\""},
      {R"({"a": "model.safetensors.index.json"})", "not a safetensors file"},
      {R"({"a": "1.safetensors", "a": "1.safetensors"})", "twice"},
      {R"({"a": 1})", "not a name"},
      {"[]", "weight_map"},
      {"{", "not valid JSON"},
      {std::string(100'000, '['), "nests deeper"}};
  for (const auto& each : cases)
    EXPECT_THAT([&] { return load_tree(index_of(each.first)); }, ThrowsWith<FileError>(each.second));
}

}  // namespace
}  // namespace weft::test
