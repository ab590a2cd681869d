#include <gmock/gmock.h>

// A run whose every case was skipped tells ctest so.
int main(int argc, char** argv) {
  constexpr int skipped = 77;
  testing::InitGoogleMock(&argc, argv);
  const int status = RUN_ALL_TESTS();
  const testing::UnitTest& all = *testing::UnitTest::GetInstance();
  return status == 0 && all.successful_test_count() == 0 && all.skipped_test_count() > 0 ? skipped : status;
}
