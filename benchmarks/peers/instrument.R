# grf's instrumental forest at its defaults, on one thread: each test row's effect, and the CPU seconds.
library(grf)
train <- read.csv("train.csv")
test <- as.matrix(read.csv("test.csv"))
X <- as.matrix(train[seq_len(ncol(test))])
seconds <- system.time({
  forest <- instrumental_forest(X, train$y, train$took, train$offer, num.threads = 1, seed = 1)
  effect <- predict(forest, test, num.threads = 1)$predictions
})
write.csv(data.frame(effect, seconds = seconds[["user.self"]] + seconds[["sys.self"]]), row.names = FALSE)
