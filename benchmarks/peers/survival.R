# Fit grf's causal survival forest to train.csv on one thread, and print its effects on the restricted mean for test.csv
# with the CPU seconds that it took. Arguments: the horizon; trees; the points of a grid of times (0 for every time).
args <- as.numeric(commandArgs(TRUE))
horizon <- args[1]
train <- read.csv("train.csv")
test <- as.matrix(read.csv("test.csv"))
X <- as.matrix(train[colnames(test)])
grid <- if (args[3] > 0) seq(0, horizon, length.out = args[3])
set.seed(0)

invisible(loadNamespace("grf"))
time <- system.time({
  forest <- grf::causal_survival_forest(
    X, train$y, train$z, train$event,
    horizon = horizon, failure.times = grid, num.trees = args[2], num.threads = 1
  )
  effect <- predict(forest, test, num.threads = 1)$predictions
})
write.csv(data.frame(effect, seconds = time[["user.self"]] + time[["sys.self"]]), row.names = FALSE)
